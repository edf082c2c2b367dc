# The local cluster's policy.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata:
  name: default
spec:
  default: true
  nodeSelector:
    matchLabels: {lab.hpcq.io/pool: pinned}
  tolerations:
    - {key: hpcq.io/dedicated, operator: Equal, value: "true", effect: NoSchedule}
  defaults:
    image: localhost/busybox:1
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata:
  name: wide
spec:
  nodeSelector:
    matchLabels: {lab.hpcq.io/pool: shaped}
  defaults:
    image: localhost/busybox:1
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata:
  name: default
spec:
  namespaces: [default]
  budget:
    coreHours: 1000
