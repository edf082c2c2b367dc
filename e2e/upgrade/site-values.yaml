# The values of a site that runs the release. They stay as they are, since a site's own file does.
image: {repository: localhost/hpcq, pullPolicy: IfNotPresent}
replicas: 2
logLevel: info
nodeSelector: {lab.hpcq.io/pool: shaped}
resources:
  requests: {cpu: "0", memory: 128Mi}
podLabels: {example.org/team: hpc}
rbac:
  everyoneCanView: true
  administrators: [{kind: Group, name: hpc-staff}]
  accountManagers: {optics: [{kind: User, name: ada}]}
networkPolicy:
  enabled: true
  apiServerAddresses: [198.18.0.0/29]
  queueClients: [{namespaceSelector: {matchLabels: {example.org/portal: "true"}}}]
uninstall: {stopJobs: true, timeout: 3m}
agent:
  devicePlugin: {mode: Auto}
  healthCheck: {command: [/bin/sh, -c, "test -d /var/lib/shared/home"], interval: 1m, timeout: 30s}
monitoring:
  dashboards: {enabled: true}
settings:
  clusterName: example
  scheduling:
    order: Priority
    weights: {age: 500, fairShare: 4000}
    halfLife: 14d
  jobs: {killGrace: 10m, startDeadline: 30m, keepFinishedFor: 2d, keepFinishedCount: 5000}
  nodes: {drainAfterFailures: 5, drainOnConditions: [KernelDeadlock]}
  environment:
    env: {SCRATCH: /scratch}
    profile: export SITE=example
    containerDisk: 10Gi
    mounts:
      - {name: home, mountPath: "/var/lib/shared/home/{user}", provision: {hostPath: "/var/lib/shared/home/{user}"}}
      - {name: scratch, mountPath: /scratch, temporary: {size: 1Gi}}
  mail:
    domain: example.org
    budget: {thresholds: [90, 100]}
