# shellcheck shell=bash
# Calls the part of the local cluster that needs root.

machine() { # COMMAND ARGUMENT...
  if ((EUID != 0)); then
    type -P sudo >/dev/null || die "the local cluster needs root, and there is no sudo here. Run this as root."
    sudo true || die "the local cluster needs root, and sudo refused."
  fi
  as_root env PATH="$PATH" TMPDIR="${TMPDIR:-/tmp}" HPCQ_STATE_PARENT="${HPCQ_STATE_PARENT:-}" \
    HPCQ_MEMORY_MIB="${HPCQ_MEMORY_MIB:-}" GOMAXPROCS="$GOMAXPROCS" HPCQ_ELAPSED="$SECONDS" "$TOOLS/root/machine" "$@" 9>&-
}

down() {
  machine down
  rm -rf "$CLUSTER"
}

save_logs() {
  local logs=$CHECKOUT/target/cluster-logs
  rm -rf "$logs"
  mkdir -p "$logs"
  machine logs | tar -x -C "$logs"
  if [[ -e $RECORD/ready ]]; then
    use_cluster
    local kubectl=(kubectl --request-timeout 30s)
    "${kubectl[@]}" get nodes,pods,events --all-namespaces --output wide &>"$logs/objects.txt" || true
    "${kubectl[@]}" get hpcjobs --all-namespaces --output yaml &>"$logs/hpcjobs.yaml" || true
    "${kubectl[@]}" get pods --namespace hpcq-system >&2 || true
  fi
  find "$logs" -path '*/hpcq-system_hpcq-server-*' -name '*.log' -exec tail --verbose --lines 30 {} + >&2
  find "$logs" -path '*/hpcq-system_hpcq-controller-*' -name '*.log' -exec tail --verbose --lines 200 {} + >&2
  say "Every log is in $logs"
}
