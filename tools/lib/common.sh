# shellcheck shell=bash disable=SC2034
# Names and messages that all the scripts share.

say() { printf '[%3ds] %s\n' "$((SECONDS + ${HPCQ_ELAPSED:-0}))" "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

[[ $(uname -s) == Linux ]] || die "this needs Linux, and this machine runs $(uname -s). Use a Linux virtual machine."
case $(uname -m) in
  x86_64) ARCH=amd64 ;;
  aarch64) ARCH=arm64 ;;
  ppc64le) ARCH=ppc64le ;;
  *) die "this needs an x86_64, aarch64 or ppc64le machine, not $(uname -m)." ;;
esac

CHECKOUT=$(readlink -f "${BASH_SOURCE[0]%/*}/../..")
E2E=$CHECKOUT/e2e
TOOLS=$CHECKOUT/tools
CLUSTER=$CHECKOUT/target/cluster
DOWNLOADS=$CHECKOUT/target/tools
# Debian leaves these out of an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

# What the machine knows of its one cluster, whichever checkout started it.
RECORD=/run/hpcq-cluster
NODES=(node-1 node-2 node-3 node-4)
# Those that may be added, too.
POSSIBLE_NODES=(node-{1..14})
# From the block that RFC 2544 sets aside for tests. Machines are in .0, node-N's pods in .N, services in .15.
NET=198.18
NET_RANGE=$NET.0.0/20
API=$NET.0.1
BUSYBOX_IMAGE=localhost/busybox:1
# Seconds. Enough for an emulated machine; no wait lasts longer than its condition takes.
PATIENCE=900
# A dozen Go programs share the machine. With a thread for every CPU in each, an emulated one spends its time spinning.
export GOMAXPROCS=${GOMAXPROCS:-2}

as_root() { # COMMAND...
  if ((EUID == 0)); then "$@"; else sudo -- "$@"; fi
}

use_cluster() {
  [[ -e $CLUSTER/env && $(cat "$RECORD/checkout" 2>/dev/null) == "$CHECKOUT" ]] ||
    die "no cluster is up from this checkout. Run \`make up\`."
  # shellcheck source=/dev/null
  . "$CLUSTER/env"
}

is_static() { [[ -x $1 && $(ldd "$1" 2>&1) != *'=>'* ]]; }

cni_folder() {
  local folder
  for folder in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    if [[ -x $folder/bridge && -x $folder/host-local && -x $folder/loopback ]]; then
      echo "$folder"
      return
    fi
  done
  return 1
}
