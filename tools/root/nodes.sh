# shellcheck shell=bash
# Adds, boots, switches off and removes nodes. A node exists for as long as its folder holds its options.

present_nodes() {
  local node
  for node in "${POSSIBLE_NODES[@]}"; do [[ ! -e $STATE/$node/options ]] || echo "$node"; done
}

check_node() { # NODE
  present_nodes | grep -Fx -- "$1" >/dev/null || die "there is no node '$1'. The nodes are $(present_nodes | xargs)."
}

check_extra_name() { # NODE
  [[ $1 =~ ^node-[0-9]+$ && " ${POSSIBLE_NODES[*]} " == *" $1 "* && " ${NODES[*]} " != *" $1 "* ]] ||
    die "an extra node is named ${POSSIBLE_NODES[${#NODES[@]}]} to ${POSSIBLE_NODES[-1]}, not '$1'."
}

node_ctr() { "$STATE/bin/ctr" --address "$RECORD/$1/containerd/containerd.sock" --namespace k8s.io "${@:2}"; }

in_parallel() { # NODES FUNCTION ARGUMENT...
  local node job jobs=() status=0
  for node in $1; do
    "$2" "$node" "${@:3}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  return "$status"
}

# The archive is kept for the nodes that boot later.
import_image() { # ARCHIVE KEY
  local kept node running=
  kept=$STATE/images/$(sha256sum <<<"$2" | cut -c -16)
  for node in $(present_nodes); do ! is_alive "$node" || running+=" $node"; done
  in_parallel "$running" import_into "$1"
  cp "$1" "$kept.$$"
  mv "$kept.$$" "$kept.tar"
}

import_into() { # NODE ARCHIVE
  await_daemons "$1's containerd" runtime_answers "$1"
  node_ctr "$1" images import "$2" >/dev/null
}

create_node() { # NODE OPTION...
  local home=$STATE/$1
  parse_options "${@:2}"
  mkdir -p "$home"/{cni,kubelet/device-plugins} "$STATE/log/$1"
  { (($# == 1)) || printf '%s\n' "${@:2}"; } >"$home/options"
  configure_hardware "$1"
  configure_runtime "$1"
  configure_kubelet "$1"
  connect_node "$1"
}

# Its kubelet waits for release_kubelet.
boot_node() { # NODE
  local archive archives
  [[ ! -e $RECORD/$1 ]] || power_off "$1"
  read_options "$1"
  mkdir -m 711 "$RECORD/$1"
  spawn "$1" unshare --uts --cgroup "$STATE/bin/mount-cgroups" "${OWN_PROCESSES[@]}" \
    "$STATE/bin/init" "$1" "$STATE" "$RECORD/$1" --node-ip "$(node_address "$1")" --node-labels "$(IFS=, && echo "${LABELS[*]}")"
  await_daemons "$1's containerd" runtime_answers "$1"
  # Oldest first, since two may hold an image of one name.
  mapfile -t archives < <(find "$STATE/images" -name '*.tar' -printf '%T@ %p\n' | sort --numeric-sort | cut -d ' ' -f 2)
  for archive in "${archives[@]}"; do import_into "$1" "$archive"; done
}

runtime_answers() { [[ -S $RECORD/$1/containerd/containerd.sock ]] && is_alive "$1" && node_ctr "$1" version; }

power_off() { # NODE
  rm -f "$RECORD/$1.pid"
  await "$1's processes to end" kill_cgroup "hpcq-$1"
  await "$1's cgroups to empty" remove_cgroups "hpcq-$1"
  rm -rf --one-file-system "${RECORD:?}/$1"
  # A kubelet writes each grant in two steps, and does not start from a file that it left between them.
  rm -f "$STATE/$1/kubelet/cpu_manager_state"
}

add_node() { # NODE OPTION...
  check_extra_name "$1"
  parse_options "${@:2}"
  remove_node "$1"
  create_node "$@"
  boot_node "$1"
  release_kubelet "$1"
  await_daemons "$1 to be ready" node_is_ready "$1"
}

remove_node() { # NODE
  [[ -d $STATE/$1 ]] || return 0
  rm -f "$STATE/$1/options"
  power_off "$1"
  disconnect_node "$1"
  admin delete node "$1" --ignore-not-found >/dev/null
  # Kubernetes would remove them only after a minute, and a new node of this name would run them.
  admin delete pods --all-namespaces --field-selector "spec.nodeName=$1" --force --wait=false &>/dev/null
  rm -rf --one-file-system "${STATE:?}/$1"
}

set_kubelet() { # NODE OPTION...
  local word
  for word in "${@:2}"; do
    [[ $word != --* || $word =~ ^--(cpu-|topology-|reserved-cpus) ]] || die "$word is not the kubelet's. Use add-node."
  done
  read_options "$@"
  stop_kubelet "$1"
  printf '%s\n' "${@:2}" >>"$STATE/$1/options"
  configure_kubelet "$1"
  # A kubelet refuses the state of another policy or reservation.
  rm -f "$STATE/$1/kubelet/cpu_manager_state"
  resume_kubelet "$1"
}

on() ( # NODE COMMAND...
  pid=$(recorded_pid "$1") || die "$1 is switched off."
  # On v2 a node's own cgroup can take no process.
  join_cgroup hpcq-control
  exec nsenter --target "$pid" --mount --net --uts --pid="/proc/$pid/ns/pid_for_children" -- "${@:2}"
)

start_standard_node() { # NODE
  local words
  mapfile -t words < <(standard_options "$1")
  create_node "$1" "${words[@]}"
  boot_node "$1"
}

start_nodes() { in_parallel "${NODES[*]}" start_standard_node; }

node_is_ready() { # NODE
  local gpus='' found
  # The stand-in plugin comes with the node. hpcq's comes with the chart.
  [[ ! -e $STATE/$1/hardware/vendor-gpus ]] || gpus=$(wc -l <"$STATE/$1/hardware/vendor-gpus")
  found=$(admin get node "$1" --request-timeout 30s --output \
    'jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.allocatable.nvidia\.com/gpu} {.spec.taints[*].key}')
  echo "Its readiness, GPUs and taints are: $found"
  [[ $found == "True $gpus "* && ! $found =~ node.kubernetes.io/(not-ready|unreachable) ]]
}

start_kubelets() {
  local node
  say "Waiting for the kubelets"
  for node in $(present_nodes); do
    is_alive "$node" || boot_node "$node"
    release_kubelet "$node"
  done
  for node in $(present_nodes); do await_daemons "$node to be ready" node_is_ready "$node"; done
  await_daemons "the default service account" admin get serviceaccount default
}
