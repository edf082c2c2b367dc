# A command runs as every task. Both tasks start together, or neither does.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: two-nodes
spec:
  partition: wide
  time: 10m
  nodes: 2
  cpusPerTask: 4
  memory: 128Mi
  command:
    - sh
    - -c
    - echo "task $SLURM_PROCID of $SLURM_NTASKS on $(hostname), among $SLURM_JOB_NODELIST"; sleep 5
