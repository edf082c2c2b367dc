apiVersion: v2
name: hpcq
description: Partitions, QOS, accounts and batch jobs that make a Kubernetes cluster behave like an HPC centre
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.33.0-0"
keywords: [hpc, batch, scheduler, slurm]
