# shellcheck shell=bash
# The least that can run a job: etcd, the API server and node-1, with hpcq's programs outside pods.

start_lean() { # PROGRAM...
  prepare "$@"
  # No controller manager would take this taint off again, or make what a pod needs in its namespace.
  start_storage_and_api --disable-admission-plugins TaintNodesByCondition
  admin create serviceaccount default >/dev/null
  admin create configmap kube-root-ca.crt --from-file "$STATE/pki/ca.crt" >/dev/null
  say "Starting the node's container runtime"
  start_standard_node node-1
}

# These two run until the cluster is removed, which ends every process in its cgroup.
run_agent() { # NODE
  on "$1" env -i KUBECONFIG="$STATE/pki/admin.kubeconfig" "$STATE/bin/hpcq-agent" run \
    --node-name "$1" --node-address "$(node_address "$1")" --host-root / --device-plugin never \
    --cgroup-directory /sys/fs/cgroup --seccomp-directory /var/lib/kubelet/seccomp
}

run_controller() { # OPTION...
  join_cgroup hpcq-control
  # A controller ends when it loses its lease, as it may on a slow machine.
  ip netns exec "$HUB" env -i KUBECONFIG="$STATE/pki/admin.kubeconfig" \
    sh -c 'while :; do "$@"; sleep 1; done' - "$STATE/bin/hpcq" controller "$@"
}
