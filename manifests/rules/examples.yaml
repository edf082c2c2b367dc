# Jobs that ask for GPUs and name no partition go to the partition gpu.
apiVersion: hpcq.io/v1alpha1
kind: SubmissionRule
metadata:
  name: 10-route-gpus
spec:
  when: job.gpus > 0 && !has(spec.partition)
  set:
    partition: "'gpu'"
---
# There, no job may leave GPUs without CPUs.
apiVersion: hpcq.io/v1alpha1
kind: SubmissionRule
metadata:
  name: 20-gpu-shape
spec:
  partitions: [gpu]
  refuse:
    - if: job.gpus == 0
      message: this partition is for GPU jobs; ask for one with --gpus
    - if: job.cpus > 16 * job.gpus
      messageExpression: string(job.cpus) + ' CPUs need at least ' + string((job.cpus + 15) / 16) + ' GPUs here'
