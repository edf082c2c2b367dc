# The partition's default: no user runs more than 20 jobs at once.
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata:
  name: normal
spec:
  priority: 10
  perUser: {runningJobs: 20}
---
# A job with `qos: debug` goes first, in return for being short and small.
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata:
  name: debug
spec:
  priority: 20
  maxTime: "30:00"
  perJob: {nodes: 2}
  perUser: {runningJobs: 1, submittedJobs: 2}
