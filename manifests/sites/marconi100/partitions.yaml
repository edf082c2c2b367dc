# Marconi100 (CINECA). The default billing is this site's: on each node, the largest of the job's cores, 32 times its
# share of the memory, and 8 for each GPU. The default time and image are chosen.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: m100-all-serial}
spec:
  slurmName: m100_all_serial
  default: true
  nodeSelector: {matchLabels: {pool: serial}}
  maxTime: "4:00:00"
  perJob: {cores: 1, tasks: 1, gpus: 1, memory: 7600M}
  # Free, and so also open to accounts that are spent or expired.
  billing: {mode: Free}
  allowQoses: [m100_qos_serial]
  # 1900M for each of a core's four threads makes 7600M a core.
  defaults: {qos: m100_qos_serial, time: "30:00", memoryPerCpu: 1900M, image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: m100-usr-prod}
spec:
  slurmName: m100_usr_prod
  nodeSelector: {matchLabels: {pool: usr}}
  maxTime: "24:00:00"
  perJob: {nodes: 256}
  allowQoses: [normal, m100_qos_dbg, m100_qos_bprod, qos_special, qos_lowprio]
  defaults: {qos: normal, time: "30:00", memoryPerCpu: 1900M, image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: m100-fua-prod}
spec:
  slurmName: m100_fua_prod
  nodeSelector: {matchLabels: {pool: fua}}
  maxTime: 1-00:00:00
  # That account, and every account below it.
  allowAccounts: [eurofusion]
  allowQoses: [m100_qos_fua, m100_qos_fuadbg, qos_special, qos_lowprio]
  defaults: {qos: m100_qos_fua, time: "30:00", memoryPerCpu: 1900M, image: "ubuntu:24.04"}
