# A queue over a set of nodes. Jobs that name no partition come here.
# This folder is for a cluster of your own: the local one has a default partition already, and cannot pull images.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata:
  name: batch
spec:
  default: true
  # With no nodeSelector it has every node. To narrow it:
  #   nodeSelector: {matchLabels: {example.org/pool: batch}}
  # Its jobs may run on nodes that are tainted to keep other pods away.
  tolerations:
    - {key: hpcq.io/dedicated, operator: Exists}
  maxTime: "24:00:00"
  # What a job gets for the fields that it leaves out.
  defaults:
    time: "30:00"
    memoryPerCpu: 512Mi
    image: busybox:1.37
    qos: normal
