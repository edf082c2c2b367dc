# shellcheck shell=bash
# The least cluster that can run a job, for checks that may run in an emulated machine: one unshaped node, with the
# controller and the agent as plain processes. A check sources this, calls start_lean_cluster, and then uses kubectl.

# shellcheck source=tools/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source=tools/lib/machine.sh
. "$TOOLS/lib/machine.sh"
# shellcheck source=tools/lib/packages.sh
. "$TOOLS/lib/packages.sh"
# shellcheck source=tools/lib/downloads.sh
. "$TOOLS/lib/downloads.sh"
# shellcheck source=tools/lib/rust.sh
. "$TOOLS/lib/rust.sh"
# shellcheck source=tools/lib/images.sh
. "$TOOLS/lib/images.sh"
# shellcheck source=tools/lib/up.sh
. "$TOOLS/lib/up.sh"
# shellcheck source=tools/lib/containment.sh
. "$TOOLS/lib/containment.sh"

NODE=node-1

# All that needs a network or a compiler. Sets BINARIES to the folder given, or else builds them.
prepare_lean_cluster() { # [BINARIES]
  local program
  install_packages "${PACKAGES[@]}"
  install_kubernetes
  if (($# == 0)); then
    check_rust
    build_binaries
  fi
  BINARIES=$(realpath -m "${1:-$(binaries_folder)}")
  for program in hpcq hpcq-agent hpcq-launcher; do
    is_static "$BINARIES/$program" || die "$BINARIES/$program is missing, or is not statically linked."
  done
}

remove_lean_cluster() {
  local status=$?
  set +e
  if ((status != 0 && status != 130)) && [[ -e $CLUSTER/controller.log ]]; then
    kubectl get hpcjobs,pods,events --output wide >&2
    tail --verbose --lines 30 "$CLUSTER"/{controller,agent}.log >&2
  fi
  (exit "$status")
  remove_after_check
}

# In place of this checkout's cluster, until the script ends. Jobs go in the namespace and partition named default.
start_lean_cluster() { # [BINARIES]
  machine check
  prepare_lean_cluster "$@"
  trap 'exit 130' INT TERM HUP
  trap remove_lean_cluster EXIT
  machine start-lean "$BINARIES/hpcq" "$BINARIES/hpcq-agent"
  write_access "$BINARIES"
  use_cluster
  check_containment
  say "Loading the images and the definitions"
  load_busybox
  mkdir -p "$CLUSTER/images/launcher"
  strip -o "$CLUSTER/images/launcher/hpcq-launcher" "$BINARIES/hpcq-launcher"
  load_image localhost/launcher:1 "$CLUSTER/images/launcher"
  kubectl create --validate=false --filename "$CHECKOUT/crds" >/dev/null
  kubectl wait crd --all --for condition=Established --timeout "${PATIENCE}s" >/dev/null
  kubectl create --validate=false --filename "$TOOLS/lib/lean-site.yaml" >/dev/null
  say "Starting the kubelet, the agent and the controller"
  machine resume-kubelet "$NODE"
  machine run-agent "$NODE" &>"$CLUSTER/agent.log" &
  machine run-controller --launcher-image localhost/launcher:1 &>"$CLUSTER/controller.log" &
}

await_pinning() { # Kubelet|Agent
  say "Waiting for the agent to report pinning: $1"
  kubectl wait "nodereport/$NODE" --for create --timeout "${PATIENCE}s" >/dev/null
  kubectl wait "nodereport/$NODE" --for "jsonpath={.spec.pinning}=$1" --timeout "${PATIENCE}s" >/dev/null
}

# Manifests come on standard input.
submit_jobs() { kubectl create --validate=false --filename - >/dev/null; }

# Fails at once if the job ends in another state.
await_state() { # JOB STATE
  local deadline=$((SECONDS + PATIENCE)) seen
  until seen=$(kubectl get "hpcjob/$1" --output 'jsonpath={.status.state} {.status.message}') && [[ $seen == "$2 "* ]]; do
    [[ $seen =~ ^(|Pending|Starting|Running|Completing)( |$) && $SECONDS -lt $deadline ]] || die "$1 is not $2, but: $seen"
    sleep 2
  done
}

remove_jobs() {
  kubectl delete hpcjobs --all >/dev/null
  # With no controller manager, nothing else is sure to remove them.
  kubectl delete pods --all --timeout "${PATIENCE}s" >/dev/null
}
