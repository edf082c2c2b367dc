# Cortex (Mines ParisTech): one machine, with regular and confined users. The users and the image are examples.
apiVersion: hpcq.io/v1alpha1
kind: Partition
metadata: {name: cortex}
spec:
  default: true
  # A confined user gets two threads, not a whole core.
  allocationUnit: Thread
  defaults: {time: unlimited, image: "ubuntu:24.04"}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: regular}
spec:
  namespaces: [user-a]
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: confined}
spec:
  namespaces: [user-b, user-c, user-d]
  # For all of one user's jobs together. A CPU is a hardware thread.
  perUser: {cpus: 2, memory: 32G, gpus: 0}
  # Each limit here replaces the one above; the others still hold.
  users:
    - {namespace: user-c, perUser: {gpus: 1}}
    - {namespace: user-d, perUser: {memory: 16G}}
  # The class `quota` is an example: it must make volumes that cannot outgrow their size, as LVM's do.
  environment:
    containerDisk: 100G
    mounts:
      - name: home
        mountPath: /home/{user}
        claim: confined-home
        provision: {storageClass: quota, size: 16G, accessMode: ReadWriteOnce}
      - name: scratch
        mountPath: /data/{user}
        claim: confined-scratch
        provision: {storageClass: quota, size: 32G, accessMode: ReadWriteOnce}
