# The site's policy, beside the partitions default and wide of the release's own local cluster.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: batch}
spec:
  nodeSelector: {matchLabels: {lab.hpcq.io/pool: shaped}}
  maxTime: "24:00:00"
  billing: {mode: WeightedSum, weights: {core: 1, memoryGiB: 0, gpu: 2}}
  defaults: {image: localhost/busybox:1, time: "1:00:00", memoryPerCpu: 64Mi, qos: normal}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: scavenge}
spec:
  nodeSelector: {matchLabels: {lab.hpcq.io/pool: extra}}
  tolerations: [{key: lab.hpcq.io/extra, operator: Exists}]
  priorityTier: 1
  preemptMode: Requeue
  defaults: {image: localhost/busybox:1, time: "1:00:00", memoryPerCpu: 16Mi}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: owners}
spec:
  nodeSelector: {matchLabels: {lab.hpcq.io/pool: extra}}
  tolerations: [{key: lab.hpcq.io/extra, operator: Exists}]
  priorityTier: 2
  allowAccounts: [optics]
  billing: {mode: WeightedSum, weights: {core: 1, memoryGiB: 0, gpu: 2}}
  defaults: {image: localhost/busybox:1, time: "1:00:00", memoryPerCpu: 16Mi}
---
apiVersion: hpcq.io/v1alpha1
kind: QOS
metadata: {name: normal}
spec: {priority: 10, perUser: {runningJobs: 20}}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: science}
spec: {shares: 10}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: optics}
spec: {parent: science, shares: 3, budget: {coreHours: 5000}}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: geology}
spec: {parent: science, budget: {coreHours: 2000, start: "2020-01-01", end: "2099-12-31"}}
---
apiVersion: hpcq.io/v1alpha1
kind: Reservation
metadata: {name: maintenance}
spec: {start: "2099-03-02T08:00:00Z", duration: 8h, nodeList: "node-[2-3]"}
