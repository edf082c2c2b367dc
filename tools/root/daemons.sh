# shellcheck shell=bash
# Starts, watches and ends the cluster's processes. A node is a daemon named like the node; all others are the
# control plane. Each has a cgroup and a network namespace of one name.

# No process that this starts can name one outside it, and all of them end with the first.
OWN_PROCESSES=(unshare --pid --fork --kill-child --mount-proc)

home_of() { # DAEMON
  if [[ $1 == node-* ]]; then echo "hpcq-$1"; else echo hpcq-control; fi
}

spawn() ( # DAEMON COMMAND...
  name=$1 home=$(home_of "$1")
  shift
  # A node has work to do first.
  [[ $name == node-* ]] || set -- "${OWN_PROCESSES[@]}" "$@"
  join_cgroup "$home"
  cd /
  # With an empty environment, so that no proxy setting reaches it.
  exec env -i PATH="$STATE/bin:$PATH" GOMAXPROCS="$GOMAXPROCS" GOGC=200 setsid --fork ip netns exec "$home" \
    bash -c "echo \$\$ >$RECORD/$name.pid && exec \"\$@\"" - "$@" </dev/null &>>"$STATE/log/$name.log" 9<&-
)

# A recorded id counts only while its process is in the cluster's namespace, since ids are reused.
recorded_pid() { # DAEMON
  local pid
  read -r pid 2>/dev/null <"$RECORD/$1.pid" && [[ /proc/$pid/ns/net -ef /run/netns/$(home_of "$1") ]] && echo "$pid"
}

is_alive() { recorded_pid "$1" >/dev/null; }

await() { # WHAT COMMAND...
  local what=$1 deadline=$((SECONDS + PATIENCE)) report=$((SECONDS + 20)) output
  shift
  until output=$("$@" 2>&1); do
    [[ ! ${WATCHED:-} ]] || check_daemons
    ((SECONDS < deadline)) || die "gave up waiting for $what after $PATIENCE s. $output"
    if ((SECONDS >= report)); then
      say "Still waiting for $what"
      report=$((SECONDS + 30))
    fi
    sleep 0.3
  done
}

# As await, but gives up as soon as a daemon has died.
await_daemons() { WATCHED=yes await "$@"; }

check_daemons() {
  local file daemon
  for file in "$RECORD"/*.pid; do
    daemon=${file##*/} daemon=${daemon%.pid}
    # Whoever ends a daemon on purpose removes its file first.
    is_alive "$daemon" || [[ ! -s $file ]] || is_alive "$daemon" ||
      die "$daemon has stopped. Its log ends:"$'\n'"$(tail "$STATE/log/$daemon.log")"
  done
}

admin() { env -i HOME="$STATE" GOMAXPROCS=1 "$STATE/bin/kubectl" --kubeconfig "$STATE/pki/admin.kubeconfig" "$@"; }
