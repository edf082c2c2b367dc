# shellcheck shell=bash
# Faults for tests to inject. A node's init runs its kubelet for as long as the file kubelet.wanted exists.

# The id is the node's own, so only a process of that node can send the signal.
signal_kubelet() { # NODE SIGNAL
  local pid
  read -r pid 2>/dev/null <"$RECORD/$1/kubelet.pid" && on "$1" sh -c "kill -$2 $pid" 2>/dev/null
}

# Succeeds once it has ended.
kill_kubelet() { # NODE
  is_alive "$1" && [[ -e $RECORD/$1/kubelet.pid ]] || return 0
  signal_kubelet "$1" KILL
  return 1
}

freeze_kubelet() { signal_kubelet "$1" STOP || die "$1's kubelet is not running."; }

stop_kubelet() { # NODE
  rm -f "$RECORD/$1/kubelet.wanted"
  await "$1's kubelet to end" kill_kubelet "$1"
}

release_kubelet() { # NODE
  touch "$RECORD/$1/kubelet.wanted"
  signal_kubelet "$1" CONT || true
}

resume_kubelet() { # NODE
  is_alive "$1" || boot_node "$1"
  release_kubelet "$1"
  # After a short stop the node still looks ready, so ask the kubelet itself first.
  await_daemons "$1's kubelet" admin get --raw "/api/v1/nodes/$1/proxy/healthz" --request-timeout 30s
  await_daemons "$1 to be ready" node_is_ready "$1"
}

# Prints the node and the container of each.
running_containers() { # LABEL
  admin get pods --namespace hpcq-system --selector "$1" --output \
    'jsonpath={range .items[?(@.status.containerStatuses[0].state.running)]}{.spec.nodeName} {.status.containerStatuses[0].containerID}{"\n"}{end}' |
    grep . || die "no running pod of hpcq has the label $1."
}

leaders() { running_containers hpcq.io/leader=true; }

signal_containers() { # SIGNAL, and lines as from running_containers
  local node container status=0
  while read -r node container; do
    node_ctr "$node" tasks kill --signal "$1" "${container#containerd://}" </dev/null || status=$?
  done
  return "$status"
}

kill_controller() { leaders | signal_containers SIGKILL; }

kill_server() { running_containers app.kubernetes.io/component=server | signal_containers SIGKILL; }

freeze_controller() { leaders | tee --append "$RECORD/frozen" | signal_containers SIGSTOP; }

thaw_controller() {
  [[ -e $RECORD/frozen ]] || return 0
  # The kubelet may have replaced a container that stopped answering.
  signal_containers SIGCONT <"$RECORD/frozen" 2>/dev/null || true
  rm "$RECORD/frozen"
}

# A killed process keeps its sockets until its last thread has gone, which is after it looks dead.
api_port_is_free() { [[ -z $(ip netns exec hpcq-control ss --no-header --listening --tcp 'sport = :443') ]]; }

restart_api_server() { # SECONDS_DOWN
  local pid
  [[ $1 =~ ^[0-9]{1,3}$ ]] || die "give the time as a whole number of seconds under 1000, not '$1'."
  if pid=$(recorded_pid kube-apiserver); then
    rm "$RECORD/kube-apiserver.pid"
    kill -KILL "$pid"
    await "the API server to end" api_port_is_free
  fi
  sleep "$1"
  start_api_server
}
