# For `hpcq try-rules examples.yaml trial-jobs.yaml`.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: train
spec:
  gpus: {total: 1}
  cpusPerTask: 8
  command: [nvidia-smi]
---
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: greedy
spec:
  gpus: {total: 1}
  cpusPerTask: 64
  command: [nvidia-smi]
