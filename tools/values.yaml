# The chart's values on the local cluster.
replicas: 1
# Tests may stop node-3's kubelet without touching the controller, or the history server, which goes by this too.
nodeSelector:
  kubernetes.io/hostname: node-2
resources:
  requests:
    # Leaves all 8 CPUs of node-2 to jobs.
    cpu: "0"
server:
  persistence:
    # In the cluster's state. The rest of a node's /var/lib is in memory.
    hostPath: /var/lib/shared/history
agent:
  # A test makes a node unhealthy by writing a reason in this file.
  healthCheck:
    command: [/bin/sh, -c, "! cat /run/hpcq/unhealthy 2>/dev/null"]
    interval: 2s
    timeout: 5s
settings:
  # For trying -L.
  licenses: {standin: 2}
  jobs:
    userNamespaces: true
  environment:
    mounts:
      # Each user sees only their own folder of the nodes' shared one.
      - {name: home, mountPath: "/home/{user}", claim: homes, subPath: "{user}", provision: {hostPath: /var/lib/shared/home}}
