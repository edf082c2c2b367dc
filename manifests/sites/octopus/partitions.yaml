# Octopus (AUB): overlapping partitions over unlike nodes. The default partition and the image are chosen.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: normal}
spec:
  default: true
  nodeSelector: {matchLabels: {pool: normal}}
  maxTime: 1d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: medium}
spec:
  nodeSelector: {matchLabels: {pool: medium}}
  maxTime: 1d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: large}
spec:
  nodeSelector: {matchLabels: {pool: large}}
  maxTime: 1d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: physics}
spec:
  nodeSelector: {matchLabels: {pool: physics}}
  maxTime: 1d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: arza}
spec:
  nodeSelector: {matchLabels: {pool: arza}}
  maxTime: 1d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: msfea-ai}
spec:
  nodeSelector: {matchLabels: {pool: msfea-ai}}
  maxTime: 3d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: cmps-ai}
spec:
  nodeSelector: {matchLabels: {pool: cmps-ai}}
  maxTime: 3d
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: gpu}
spec:
  nodeSelector: {matchExpressions: [{key: hpcq.io/gpu-type, operator: In, values: [k20m, v100]}]}
  maxTime: 6h
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: interactive}
spec:
  nodeSelector: {matchLabels: {interactive: "true"}}
  maxTime: 2h
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: interactive-gpu}
spec:
  nodeSelector: {matchExpressions: [{key: hpcq.io/gpu-type, operator: In, values: [k20m, v100]}]}
  maxTime: 2h
  defaults: {image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: cudadev}
spec:
  nodeSelector: {matchExpressions: [{key: hpcq.io/gpu-type, operator: In, values: [k20m, v100]}]}
  maxTime: 3h
  defaults: {image: "ubuntu:24.04"}
