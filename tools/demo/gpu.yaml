# The local cluster's GPUs are stand-ins, which a real device plugin hands out.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: gpu
spec:
  partition: wide
  time: 10m
  memory: 128Mi
  gpus: {perNode: 1}
  script: |
    #!/bin/sh
    echo "job $SLURM_JOB_ID on $(hostname) has $STANDIN_GPUS"
    sleep 2
