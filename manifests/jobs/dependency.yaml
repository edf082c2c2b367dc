# Two jobs in a row: analyse starts only after prepare has succeeded.
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: prepare
spec:
  time: 5m
  memory: 128Mi
  command: [sh, -c, "sleep 5; echo prepared"]
---
apiVersion: hpcq.io/v1alpha1
kind: HpcJob
metadata:
  name: analyse
spec:
  # A job's name in the same namespace, or its id.
  dependency: afterok:prepare
  time: 5m
  memory: 128Mi
  command: [echo, analysed]
