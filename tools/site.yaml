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
---
# So that this namespace's jobs can run sbatch and scontrol. `hpcq user add` does the same for a user.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hpcq-user
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hpcq-user}
subjects:
  - {kind: ServiceAccount, name: default, namespace: default}
