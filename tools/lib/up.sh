# shellcheck shell=bash
# The steps of `make up`. They run as the user, and call tools/root/machine for what needs root.

PACKAGES=("${RUST_PACKAGES[@]}" runc containernetworking-plugins busybox-static iproute2 openssl python3)

announce() {
  local missing
  missing=$(missing_packages "${PACKAGES[@]}" | xargs)
  {
    echo "The local cluster changes this machine as follows$( ((EUID == 0)) || echo ', through sudo')."
    [[ -z $missing ]] || echo "  Packages   $missing (apt may start their services)"
    cat <<TEXT
  Downloads  Kubernetes, containerd, etcd and Helm into $CACHE, unless they are there or on PATH
  Processes  etcd, a control plane and four nodes, as root, in cgroups and namespaces named hpcq-*
  Limits     at most ${HPCQ_MEMORY_MIB:-two thirds}${HPCQ_MEMORY_MIB:+ MiB} of its memory, and half of its processes
  Network    an interface hpcq-cluster with a route to $NET_RANGE; no port opens to other machines
  Files      $RECORD, target/cluster, and hpcq-cluster in ${HPCQ_STATE_PARENT:-/var/lib or TMPDIR}
TEXT
    [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || echo "  Cgroups    every controller is turned on below the top cgroup, and stays on"
    echo "\`make down\` removes the processes, the network and the files."
  } >&2
}

# Everything that can refuse, before anything that takes long.
check() {
  check_rust
  check_packages "${PACKAGES[@]}"
  [[ -e $RECORD/ready || -n ${HPCQ_ANNOUNCED:-} ]] || announce
  machine check
}

write_access() { # BINARIES
  mkdir -p "$CLUSTER"
  (umask 077 && machine kubeconfig >"$CLUSTER/kubeconfig")
  link_tool "$1/hpcq"
  {
    printf 'export KUBECONFIG=%q\n' "$CLUSTER/kubeconfig"
    printf "export PATH=%q:\"\$PATH\"\n" "$DOWNLOADS"
    echo "export NO_PROXY=\"$API,\${NO_PROXY:-\${no_proxy:-}}\""
    echo "export no_proxy=\"\$NO_PROXY\""
  } >"$CLUSTER/env"
}

# A fresh one, with nothing installed on it.
start_cluster() { # BINARIES
  machine start "$1/hpcq-device-plugin"
  write_access "$1"
  load_busybox
  machine start-kubelets
  use_cluster
}

install_chart() {
  local image
  say "Loading the hpcq image"
  image=$(load_hpcq "$(binaries_folder)" "$(chart_version)")
  say "Installing the chart"
  # An interrupted Helm leaves a pending revision, which blocks every later one.
  kubectl delete secrets --namespace hpcq-system --ignore-not-found \
    --selector 'owner=helm,name=hpcq,status in (pending-install,pending-upgrade)' >/dev/null
  # The tag never changes, so the annotation is what restarts hpcq's pods on a new build.
  helm upgrade --install hpcq "$CHECKOUT/charts/hpcq" --namespace hpcq-system --create-namespace \
    --values "$TOOLS/values.yaml" --set-string "podAnnotations.lab\.hpcq\.io/image-id=$image" \
    --wait --timeout "${PATIENCE}s" >/dev/null &
  local helm=$!
  watch_for_crashes "$helm" "$image"
  wait "$helm"
  kubectl wait crd --all --for condition=Established --timeout "${PATIENCE}s" >/dev/null
  kubectl apply --filename "$TOOLS/site.yaml" >&2
}

# Helm would wait out its whole timeout for a pod that cannot start.
watch_for_crashes() { # HELM_PID IMAGE_ID
  local pod='{.metadata.annotations.lab\.hpcq\.io/image-id} ' pods tick=0
  pod+='{.status.initContainerStatuses[0].state.waiting.reason}{.status.containerStatuses[0].state.waiting.reason}'
  while kill -0 "$1" 2>/dev/null; do
    sleep 0.5
    ((++tick % 30 == 0)) || continue
    pods=$(kubectl get pods --namespace hpcq-system --output "jsonpath={range .items[*]}$pod{'\n'}{end}") || continue
    [[ $pods != *"$2 CrashLoopBackOff"* ]] || die "the controller, the history server or an agent crashes as it starts."
  done
}

abandon() { # WAS_RUNNING
  local status=$? job
  ((status != 0)) || return 0
  trap '' INT TERM HUP PIPE
  set +e
  for job in $(jobs -p); do kill "$job" 2>/dev/null; done
  # A race may have given the machine to another checkout, whose cluster is not ours to remove.
  [[ $(cat "$RECORD/checkout" 2>/dev/null) == "$CHECKOUT" ]] || exit "$status"
  ((status > 128)) || save_logs
  if [[ $1 == true || -n ${HPCQ_KEEP:-} ]]; then say "The cluster stays up. \`make down\` removes it."; else down; fi
  exit "$status"
}

# The exit trap of a check that starts a cluster for itself.
remove_after_check() {
  local status=$?
  trap '' INT TERM HUP PIPE
  set +e
  [[ $(cat "$RECORD/checkout" 2>/dev/null) == "$CHECKOUT" ]] || exit "$status"
  ((status == 0 || status == 130)) || save_logs
  if ((status != 0)) && [[ -n ${HPCQ_KEEP:-} ]]; then say "The cluster stays up. \`make down\` removes it."; else down; fi
  exit "$status"
}

up() {
  mkdir -p "$CHECKOUT/target"
  exec 9>"$CHECKOUT/target/cluster.lock"
  flock --nonblock 9 || die "another \`make up\` is running in this checkout."
  trap 'exit 130' INT TERM HUP
  check
  install_packages "${PACKAGES[@]}"
  install_kubernetes
  install_helm
  build_binaries 9>&-

  if machine is-running; then
    trap 'abandon true' EXIT
    say "The cluster is up already"
    write_access "$(binaries_folder)"
    machine start-kubelets
    use_cluster
  else
    trap 'abandon false' EXIT
    start_cluster "$(binaries_folder)"
  fi
  install_chart
  say "The cluster is ready. To use it: . target/cluster/env"
}
