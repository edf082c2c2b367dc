# The smallest job. The partition, account, image and size all come from defaults.
#   kubectl apply -f hello.yaml
#   kubectl wait hpcjob/hello --for=condition=Complete
#   kubectl logs --selector hpcq.io/job=hello
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: hello
spec:
  time: 5 # minutes
  script: |
    #!/bin/sh
    echo "job $SLURM_JOB_ID runs on $(hostname)"
    grep Cpus_allowed_list /proc/self/status
