# G2 (Cornell). Each node is in up to three tiers at once, and a higher tier preempts the lower ones with no grace time.
# Each partition has a twin of the same tier for interactive jobs. The twins' time limit and the image are chosen.
# In a List, later items can repeat an earlier one's fields: &name marks them, and *name or <<: *name copies them.
apiVersion: v1
kind: List
items:
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: default-partition}
    spec:
      <<: &low
        priorityTier: 1
        preemptMode: Requeue
        # A victim ends unless it asked for `requeue: true`.
        defaults: &defaults {time: "4:00:00", memory: 1G, requeue: false, image: "ubuntu:24.04"}
      slurmName: default_partition
      default: true
      interactivePartition: default_partition-interactive
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: default-partition-interactive}
    spec: {<<: *low, maxTime: 2d, slurmName: default_partition-interactive}

  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: gpu}
    spec:
      <<: &medium
        priorityTier: 2
        preemptMode: Requeue
        nodeSelector: {matchExpressions: [{key: hpcq.io/gpu-type, operator: Exists}]}
        minPerJob: {gpus: 1}
        defaults: *defaults
      interactivePartition: gpu-interactive
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: gpu-interactive}
    spec: {<<: *medium, maxTime: 2d}

  # A pair for each group, over the nodes that it bought.
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: group-a}
    spec:
      <<: &group-a
        priorityTier: 3
        nodeSelector: {matchLabels: {owner: group-a}}
        allowAccounts: [group-a]
        defaults: *defaults
      interactivePartition: group-a-interactive
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: group-a-interactive}
    spec: {<<: *group-a, maxTime: 2d}

  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: group-b}
    spec:
      <<: &group-b
        priorityTier: 3
        nodeSelector: {matchLabels: {owner: group-b}}
        allowAccounts: [group-b]
        defaults: *defaults
      interactivePartition: group-b-interactive
  - apiVersion: hpcq.io/v1alpha1
    kind: Partition
    metadata: {name: group-b-interactive}
    spec: {<<: *group-b, maxTime: 2d}
