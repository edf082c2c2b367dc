# One core in the default partition, which it has to itself.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: second
spec:
  time: 10m
  memory: 128Mi
  script: |
    #!/bin/sh
    echo "job $SLURM_JOB_ID on $(hostname), $(grep Cpus_allowed_list /proc/self/status)"
    sleep 2
