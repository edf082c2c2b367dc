# Four tasks on two nodes. None starts until all can.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: multi-node
spec:
  partition: wide # the local cluster's two larger nodes; name your own
  time: 5m
  nodes: 2
  tasksPerNode: 2
  memory: 256Mi # on each node
  # A command runs as every task. A script would run once, on the first node.
  command: [sh, -c, 'echo "task $SLURM_PROCID of $SLURM_NTASKS is on $(hostname), among $SLURM_JOB_NODELIST"']
