# Holds its cores until the demo tells it to end. The demo widens it to all of node-1, so that the next job must wait.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: first
spec:
  time: 30m
  cpusPerTask: 1
  memory: 128Mi
  script: |
    #!/bin/sh
    echo "job $SLURM_JOB_ID on $(hostname), $(grep Cpus_allowed_list /proc/self/status)"
    until [ -e /dev/shm/end ]; do sleep 1; done
