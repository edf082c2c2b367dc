# The controller's image. Every job's pod pulls it too, for the launcher.
image:
  repository: localhost/hpcq
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For the controller's pods, as [{name: registry-login}]. A job's pod uses those of its namespace's default service account.
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 2

# error, warn, info, debug or trace; or a filter such as info,hpcq_controller=debug.
logLevel: info

# The controller holds every node, pod and job in memory, so no limit suits all clusters.
resources:
  requests:
    cpu: 250m
    memory: 256Mi

# Where the controller runs. Without an affinity, replicas prefer different nodes.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

podAnnotations: {}
podLabels: {}

rbac:
  # Lets every authenticated user read Partitions, QOSes, Accounts, Reservations and the queue, as on a Slurm cluster.
  # If you turn it off, bind the ClusterRole hpcq-viewer and the Role hpcq-queue-viewer yourself.
  everyoneCanView: true

# The node agent reports each node's cores and GPUs, confines jobs, and runs the health check.
agent:
  # Without it, a node is a flat count of CPUs, memory and extended resources.
  enabled: true
  # The nodes that run it. Empty means all.
  nodeSelector: {}
  # By default it tolerates every taint.
  tolerations:
    - operator: Exists
  # It requests no CPU, which leaves every core to jobs.
  resources:
    requests:
      memory: 32Mi
  # The priority class of its pods.
  priorityClassName: ""
  # The kubelet's root directory on the nodes.
  kubeletDirectory: /var/lib/kubelet
  # The container runtime's socket on the nodes. Empty means that the agent looks for it.
  runtimeSocket: ""
  devicePlugin:
    # Whether the agent offers a node's GPUs itself: Always, Never, or Auto for where no other plugin does.
    mode: Auto
    # How many shares of each GPU its plugin offers. 0 means that GPUs are not shared.
    sharesPerGpu: 0
  healthCheck:
    # A program and its arguments. While it fails on a node, that node is drained.
    command: []
    # The time between checks.
    interval: 5m
    # A check that takes longer has failed.
    timeout: 1m

monitoring:
  serviceMonitor:
    # Makes a ServiceMonitor, which needs the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
    # The time between scrapes.
    interval: 30s
  rules:
    # Makes a PrometheusRule with hpcq's alerts, which needs the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  dashboards:
    # Puts the Grafana dashboards in a ConfigMap.
    enabled: false
    # The labels by which Grafana's sidecar finds it.
    labels:
      grafana_dashboard: "1"

mail:
  # A Secret in hpcq's namespace with the keys username and password, for the mail server in settings.mail.
  existingSecret: ""

# The controller reloads these without a restart.
# A span is a Slurm time ("1:30:00", "2-00:00:00") or has units (45s, 90m, 1h30m, 2d), up to 365 days. Only 0 needs no unit.
settings:
  # Jobs see it as SLURM_CLUSTER_NAME.
  clusterName: hpcq
  scheduling:
    # Priority, or Arrival for first come, first served.
    order: Priority
    # A job's priority is the sum of these weights, each times a factor from 0 to 1.
    weights:
      age: 1000
      size: 0
      partition: 1000
      qos: 10000
      fairShare: 1000
      quota: 1000
    # The wait at which the age factor reaches 1.
    maxAge: 7d
    # A job that has waited this long goes ahead of weighted priority.
    starvationAge: 7d
    # Past usage counts half as much in fair share after this long. 0 means that it never fades.
    halfLife: 7d
    # How many waiting jobs get a reserved start, which backfill may not delay. 1 is EASY backfill.
    reservationDepth: 100
    # How many waiting jobs a cycle may try in vain to place.
    backfillDepth: 5000
    # How long a job may outstay its end before plans stop counting on its resources.
    stuckAfter: 2m
  jobs:
    # From SIGTERM to SIGKILL.
    killGrace: 30s
    # How long a job's pods may take to start, image pulls included.
    startDeadline: 10m
    # How long a node may be unreachable before its jobs are given up.
    nodeLostAfter: 5m
    # Finished jobs and their pods are deleted after this long, or when there are more than this many.
    keepFinishedFor: 24h
    keepFinishedCount: 10000
