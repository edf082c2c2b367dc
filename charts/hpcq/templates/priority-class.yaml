# The highest that is not the system's, so that no other workload preempts a job. It preempts nothing itself.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: hpcq
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
value: 1000000000
preemptionPolicy: Never
description: For hpcq's own pods, and for jobs that may not be preempted.
