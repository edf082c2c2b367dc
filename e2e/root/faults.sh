# shellcheck shell=bash
# Faults for tests to inject. A node's init runs its kubelet for as long as the file kubelet.wanted exists.

check_node() { [[ " ${NODES[*]} " == *" $1 "* ]] || die "there is no node '$1'. The nodes are ${NODES[*]}."; }

kubelet_pid() { recorded_pid "$RECORD/$1/kubelet.pid" "$1"; }
kubelet_has_ended() { ! kubelet_pid "$1"; }

freeze_kubelet() { # NODE
  local pid
  pid=$(kubelet_pid "$1") || die "$1's kubelet is not running."
  kill -STOP "$pid"
}

stop_kubelet() { # NODE
  local pid
  rm -f "$RECORD/$1/kubelet.wanted"
  if pid=$(kubelet_pid "$1"); then kill -KILL "$pid"; fi
  await "$1's kubelet to end" kubelet_has_ended "$1"
}

release_kubelet() { # NODE
  local pid
  touch "$RECORD/$1/kubelet.wanted"
  if pid=$(kubelet_pid "$1"); then kill -CONT "$pid"; fi
}

resume_kubelet() { # NODE
  release_kubelet "$1"
  # After a short stop the node still looks ready, so ask the kubelet itself first.
  await_daemons "$1's kubelet" admin get --raw "/api/v1/nodes/$1/proxy/healthz" --request-timeout 30s
  await_daemons "$1 to be ready" node_is_ready "$1"
}

kill_controller() {
  local running node container
  running=$(admin get pods --namespace hpcq-system --selector hpcq.io/leader=true --output \
    'jsonpath={range .items[?(@.status.containerStatuses[0].state.running)]}{.spec.nodeName} {.status.containerStatuses[0].containerID}{"\n"}{end}')
  [[ -n $running ]] || die "no running controller has the label hpcq.io/leader=true."
  while read -r node container; do
    node_ctr "$node" tasks kill --signal SIGKILL "${container#containerd://}"
  done <<<"$running"
}
