# Ten tasks with the indexes 0 to 9, at most two at once. `kubectl get hpcjob sweep -o wide` counts them by state.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: sweep
spec:
  array: 0-9%2
  time: 5m # for each task
  memory: 128Mi
  env:
    STEP: "25"
  script: |
    #!/bin/sh
    echo "task $SLURM_ARRAY_TASK_ID tries $((SLURM_ARRAY_TASK_ID * STEP))"
