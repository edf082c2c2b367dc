# The chart's values on the local cluster.
replicas: 1
# Tests may stop node-3's kubelet without touching the controller.
nodeSelector:
  kubernetes.io/hostname: node-2
resources:
  requests:
    # Leaves all 8 CPUs of node-2 to jobs.
    cpu: "0"
