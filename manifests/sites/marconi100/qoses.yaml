# The guide has a QOS named normal in each partition, with other limits each time. Here those are three objects:
# normal, m100_qos_serial and m100_qos_fua. Each is its partition's default, so a job need not name it.
# `total` is the guide's "runs on": the most nodes that a QOS's jobs hold together.
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: normal}
spec:
  priority: 40
  perJob: {nodes: 16}
  perUser: {runningJobs: 10}
  total: {nodes: 880}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: m100-qos-serial}
spec:
  slurmName: m100_qos_serial
  priority: 40
  perUser: {cores: 4, gpus: 1}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: m100-qos-fua}
spec:
  slurmName: m100_qos_fua
  priority: 40
  perJob: {nodes: 16}
  total: {nodes: 68}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: m100-qos-dbg}
spec:
  slurmName: m100_qos_dbg
  priority: 45
  maxTime: "2:00:00"
  perJob: {nodes: 2}
  perUser: {nodes: 2, cores: 64, gpus: 8}
  total: {nodes: 12}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: m100-qos-bprod}
spec:
  slurmName: m100_qos_bprod
  priority: 85
  minPerJob: {nodes: 17}
  perUser: {nodes: 256}
  total: {nodes: 256}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: m100-qos-fuadbg}
spec:
  slurmName: m100_qos_fuadbg
  priority: 45
  maxTime: "2:00:00"
  perJob: {nodes: 2}
  total: {nodes: 12}
---
# By grant: over 256 nodes, or over 24 hours.
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: qos-special}
spec:
  slurmName: qos_special
  priority: 40
  liftsPartitionSize: true
  liftsPartitionTime: true
  allowAccounts: [climate]
---
# By grant, for accounts that are in date but spent. The guide does not say what it costs; here it is charged as usual.
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: qos-lowprio}
spec:
  slurmName: qos_lowprio
  priority: 0
  perJob: {nodes: 16}
  ignoresBudget: true
  allowAccounts: [chem]
