# One GPU. It is charged for its largest share of the node, which is usually the GPU.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: one-gpu
spec:
  partition: wide # the local cluster's nodes with GPUs; name your own
  time: 5m
  gpus:
    perNode: 1 # or total, perSocket, perTask
    # type: v100
  memoryPerGpu: 256Mi
  script: |
    #!/bin/sh
    echo "$SLURM_GPUS_ON_NODE GPU on $(hostname)"
