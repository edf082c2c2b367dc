# The controller's image. Every job's pod pulls it too, for the launcher.
image:
  # Its name, with the registry.
  repository: localhost/hpcq
  # Empty means the chart's appVersion.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# For hpcq's own pods, as [{name: registry-login}]. A job's pod uses its own and its namespace's default service account's.
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 2

# error, warn, info, debug or trace; or a filter such as info,hpcq_controller=debug.
logLevel: info

# The controller holds every node, pod and job in memory, so no limit suits all clusters.
resources:
  requests:
    cpu: 250m
    memory: 512Mi

# The nodes that may run the controller.
nodeSelector: {}
# The taints that the controller tolerates.
tolerations: []
# The controller's affinity. Without one, replicas prefer different nodes.
affinity: {}
# The priority class of the controller's pods. Under a lower one than jobs have, a full node would evict them first.
priorityClassName: hpcq

# For the pods of the controller, the history server and the agent.
podAnnotations: {}
# For the same pods.
podLabels: {}

rbac:
  # Who may read Partitions, QOSes, Accounts, Reservations and the queue. Left unset, hpcq's users. If true, everybody
  # whom the API server authenticates. If false, those to whom you bind the ClusterRole hpcq-viewer and the Role hpcq-queue-viewer.
  everyoneCanView: null
  # Who runs hpcq, as RBAC subjects: [{kind: Group, name: hpc-staff}]. Trust them as you do root on the nodes.
  administrators: []
  # Who may change an Account's members, their shares and caps, and always see its jobs and usage, by the Account's name: {chem: [{kind: User, name: user-a}]}.
  accountManagers: {}

networkPolicy:
  # Limits who may connect to the controller and the history server, which also check callers' tokens. It has an effect only if the cluster's network plugin enforces policies.
  enabled: true
  # The address ranges that the API server connects to pods from, such as [10.0.0.0/29]. With these or queueClients set,
  # the ports for readers of the queue and the history admit only them and the pods of kube-system. With neither, they admit every pod.
  apiServerAddresses: []
  # Who else may read the queue and the history directly, as NetworkPolicy peers.
  queueClients: []
  # Who may scrape metrics besides the API server and kube-system, as NetworkPolicy peers. By default, all but users' pods.
  metricsClients:
    - namespaceSelector:
        matchExpressions:
          - {key: hpcq.io/user, operator: DoesNotExist}

uninstall:
  # Makes helm uninstall stop and charge running jobs first. If false they run on, and their pods cannot be removed
  # until hpcq is back.
  stopJobs: true
  # How long that may take before the uninstall fails. Keep it below Helm's own --timeout.
  timeout: 4m

# The history server keeps finished jobs, their steps, measured use and output. Jobs run and are charged without it.
server:
  # If false, a job is forgotten once it leaves the queue.
  enabled: true
  # More than one needs PostgreSQL.
  replicas: 1
  database:
    # A Secret in hpcq's namespace whose key url is a postgres:// URL. Empty means SQLite, on a volume.
    existingSecret: ""
  persistence:
    # A claim in hpcq's namespace to use for SQLite. Empty means the chart's own, hpcq-history, which an uninstall leaves.
    existingClaim: ""
    # The class of the chart's claim, which cannot change later. Empty means the cluster's default class, or hostPath if it has none.
    storageClassName: ""
    # The size of the chart's claim. Keep it well above settings.history.output.maxSize.
    size: 20Gi
    # With no class, the database is in this folder of the node where the server first starts, and the server stays on that node.
    hostPath: /var/lib/hpcq/history
  # It requests no CPU, so that adding it to a node takes no core from jobs.
  resources:
    requests:
      memory: 256Mi
  # The nodes that may run it. Empty means the controller's.
  nodeSelector: {}
  # The taints that it tolerates. Empty means the controller's.
  tolerations: []
  # Its affinity. Without one, it has the controller's node affinity, and its replicas prefer different nodes.
  affinity: {}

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
  priorityClassName: hpcq
  # NVML must open the GPUs' device files, which takes a privileged container. If false, the agent has no capabilities,
  # and learns of NVLink only from a matrix file.
  privileged: true
  # The kubelet's root directory on the nodes.
  kubeletDirectory: /var/lib/kubelet
  # Installs a seccomp profile for jobs that also allows memory policies (numactl) and process_vm_readv (MPI).
  # If false, jobs get the runtime's default profile.
  seccompProfile: true
  # The container runtime's socket on the nodes. Empty means that the agent looks for it.
  runtimeSocket: ""
  devicePlugin:
    # Whether the agent offers a node's GPUs itself: Always, Never, or Auto for ppc64le nodes and those labelled
    # hpcq.io/device-plugin=true. A node must not run a vendor's plugin too.
    mode: Auto
    # How many shares of each GPU its plugin offers, up to 1000. 0 means that GPUs are not shared.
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
    # Makes ServiceMonitors, which need the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects them.
    labels: {}
    # The time between scrapes.
    interval: 30s
  rules:
    # Makes a PrometheusRule with hpcq's alerts, which needs the Prometheus Operator.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  dashboards:
    # Puts the Grafana dashboards in ConfigMaps.
    enabled: false
    # Labels for Grafana's sidecar to find them by, besides grafana_dashboard.
    labels: {}

mail:
  # A Secret in hpcq's namespace with the keys username and password, for the mail server in settings.mail.
  existingSecret: ""

# The controller and the history server reload these without a restart.
# A span is a Slurm time ("1:30:00", "2-00:00:00") or has units (45s, 90m, 1h30m, 2d), up to 365 days. Only 0 needs no unit.
settings:
  # Jobs see it as SLURM_CLUSTER_NAME.
  clusterName: hpcq
  scheduling:
    # ShortFirst favours short jobs, Priority is Slurm's order, and Arrival is first come, first served.
    order: ShortFirst
    # A job's priority is the sum of these weights, each times a factor from 0 to 1.
    weights:
      age: 1000
      size: 0
      partition: 1000
      qos: 10000
      fairShare: 1000
      quota: 1000
      brevity: 16000
    # The wait at which the age factor reaches 1.
    maxAge: 7d
    # A job that has waited this long goes ahead of weighted priority.
    starvationAge: 7d
    # Under ShortFirst, the oldest job for some nodes goes first once it has waited this long.
    seniorityAge: 36h
    # Past usage counts half as much in fair share after this long. 0 means that it never fades.
    halfLife: 7d
    # How many waiting jobs get a booked start, and so an estimate.
    reservationDepth: 100
    # How many waiting jobs a cycle may try in vain to place.
    backfillDepth: 5000
    # How long a job may outstay its end before plans stop counting on its resources.
    stuckAfter: 2m
    # Node labels that name the parts of the network, widest first, such as [example.org/cell, example.org/rack].
    topologyLabels: []
    # The longest that a job waits for the locality that it prefers.
    localityWait: 4h
  jobs:
    # From SIGTERM to SIGKILL.
    killGrace: 30s
    # How long a job's pods may take to start, image pulls included.
    startDeadline: 10m
    # How long a node may be unreachable before its jobs are given up.
    nodeLostAfter: 5m
    # Charge nothing for an attempt that a node failed under. If false, it is charged up to the failure.
    refundNodeFailures: true
    # Finished jobs and their pods are deleted after this long. The history keeps its record of them.
    keepFinishedFor: 24h
    # The oldest are deleted sooner when there are more than this many.
    keepFinishedCount: 10000
    # How many finished pods a node keeps for their logs, up to 1500. The oldest of the user who has the most go first.
    keepFinishedPodsPerNode: 500
    # The most unfinished jobs in the cluster. An array counts as one.
    maxCount: 150000
    # The same for one user.
    maxCountPerUser: 25000
    # The most that jobs, with their scripts and variables, may take of etcd. Keep it below half of etcd's quota.
    maxSize: 1Gi
    # The same for one user. Past half of it, that user's finished jobs expire after 5 minutes.
    maxSizePerUser: 256Mi
    # The most processes and threads of a job on a node, for each of its CPUs there. The agent enforces it.
    processesPerCpu: 4096
    # Lets jobs make user namespaces and open /dev/fuse, which Apptainer and srun --container-image need. That exposes more of
    # the nodes' kernels to users. It takes the agent and its seccomp profile, and a change restarts the agents.
    userNamespaces: false
    # What tasks are bound to when neither the job, its nodes nor its partition say, such as cores.
    cpuBind: ""
  history:
    # How long the history keeps a job. 0 means for ever. Here and below, a span in whole days may be over a year.
    keepFor: 0
    # The same for its steps, series, request and script.
    keepDetailsFor: 0
    # The most that may wait in etcd while the history server is away. Past it, records are dropped.
    maxBacklog: 128Mi
    output:
      # How long it keeps what jobs printed.
      keepFor: 90d
      # The most of one attempt's output. Past it the start and the end are kept.
      maxSizePerJob: 128Mi
      # The most of one user's. Past it their oldest outputs go.
      maxSizePerUser: 1Gi
      # The most in all. Past it the oldest outputs go, of the user who has the most.
      maxSize: 8Gi
  privateData:
    # Hides each user's jobs from other users, in the queue and the history. Account managers still see their accounts'.
    jobs: false
    # The same for what each user has used. It hides jobs too, since they show usage.
    usage: false
  nodes:
    # How many starts in a row may fail on one node before it is drained. 0 means never.
    drainAfterFailures: 3
    # Node conditions that keep new jobs off while they are true, such as [KernelDeadlock].
    drainOnConditions: []
  # How many of each licence jobs may hold at once, such as {matlab: 10, ansys: 2}.
  licenses: {}
  # Mounts, variables, a profile, a task prolog and a disk limit for every job, as in a Partition's spec.environment.
  environment: {}
  mail:
    # The SMTP server. Empty means that no mail is sent.
    host: ""
    # 0 means 587, 465 or 25, according to tls.
    port: 0
    # StartTls, Implicit or None.
    tls: StartTls
    # A certificate in PEM form that is trusted besides the system's.
    caCertificate: ""
    # The sender's bare address. Empty means hpcq at the domain.
    from: ""
    # Makes an address of a login name.
    domain: ""
    # Further domains that a job's mailUser may be in. A star means any.
    allowedDomains: []
    # The most messages that one user's jobs send in an hour.
    perUserPerHour: 200
    budget:
      # The percentages of an account's budget at which mail is sent.
      thresholds: [80, 95, 100]
      # Whether the account's users get it.
      toUsers: true
      # Who else gets it.
      to: []
