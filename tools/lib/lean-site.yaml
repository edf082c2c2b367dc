# The policy of the cluster that lean.sh starts. It mounts nothing, since no controller manager is there to bind a claim.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: default}
spec:
  default: true
  tolerations: [{key: hpcq.io/dedicated, operator: Exists}]
  defaults: {image: localhost/busybox:1}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: default}
spec: {namespaces: [default]}
