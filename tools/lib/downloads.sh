# shellcheck shell=bash
# Finds or fetches Kubernetes and Helm, and links them into target/tools.

# shellcheck source=tools/lib/runtime.sh
. "$TOOLS/lib/runtime.sh"

KUBERNETES_VERSION=1.34.3
HELM_VERSION=4.2.0
KUBERNETES_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/hpcq

# Passes over target/tools, which target/cluster/env puts on PATH: a link must not come to point at itself.
on_path() { # PROGRAM
  type -aP "$1" | grep -v -m 1 '/target/tools/[^/]*$'
}

# The programs must be of one release. A lone kubectl is often of another.
kubernetes_is_on_path() {
  local program path version minor=
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    path=$(on_path "$program") || return 1
    if [[ $program == kubectl ]]; then version=$("$path" version --client); else version=$("$path" --version); fi
    [[ $version =~ v1\.([0-9]+)\. && ${minor:=${BASH_REMATCH[1]}} == "${BASH_REMATCH[1]}" ]] || return 1
  done
  ((minor >= 33))
}

helm_is_on_path() {
  local path
  path=$(on_path helm) && [[ $("$path" version --short) =~ ^v([0-9]+)\. ]] && ((BASH_REMATCH[1] >= 3))
}

from_conda() { # FOLDER PACKAGE...
  local folder=$1 conda
  shift
  conda=$(type -P micromamba mamba conda | head -n 1)
  [[ -n $conda ]] || return 1
  say "Fetching from conda-forge: $*"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 && return
  say "conda-forge did not supply them"
  return 1
}

# The file of checksums has a single one, or one for each name.
download() { # URL CHECKSUMS_URL FILE
  local expected actual
  say "Downloading $1"
  local fetch=(curl --fail --silent --show-error --location --retry 2 --connect-timeout 20)
  expected=$("${fetch[@]}" "$2") || die "cannot download $2"
  [[ $expected != *$'\n'* ]] || expected=$(grep -F -- " ${1##*/}" <<<"$expected") || die "$2 does not list ${1##*/}"
  "${fetch[@]}" --output "$3" "$1" || die "cannot download $1"
  actual=$(sha256sum <"$3")
  [[ ${actual:0:64} == "${expected:0:64}" ]] || die "$1 does not match its published SHA-256 checksum, and was discarded."
}

fetch_kubernetes() { # FOLDER
  local program releases=${HPCQ_KUBERNETES_RELEASES:-https://dl.k8s.io/release}
  from_conda "$1" "kubernetes-server=$KUBERNETES_VERSION" "kubernetes-client=$KUBERNETES_VERSION" && return
  install_packages curl
  mkdir -p "$1/bin"
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    download "$releases/v$KUBERNETES_VERSION/bin/linux/$ARCH/$program"{,.sha256} "$1/bin/$program"
    chmod +x "$1/bin/$program"
  done
}

fetch_helm() { # FOLDER
  local releases=${HPCQ_HELM_RELEASES:-https://get.helm.sh}
  from_conda "$1" "kubernetes-helm=$HELM_VERSION" && return
  install_packages curl
  mkdir -p "$1/bin"
  download "$releases/helm-v$HELM_VERSION-linux-$ARCH.tar.gz"{,.sha256sum} "$1/helm.tar.gz"
  tar -xzf "$1/helm.tar.gz" -C "$1/bin" --no-same-owner --strip-components 1 "linux-$ARCH/helm"
  rm "$1/helm.tar.gz"
}

# An entry appears in the cache whole or not at all.
cache() ( # ENTRY FETCHER
  [[ ! -d $CACHE/$1 ]] || exit 0
  mkdir -p "$CACHE"
  partial=$(mktemp -d "$CACHE/partial.XXXXXX")
  trap 'rm -rf "$partial"' EXIT
  "$2" "$partial/entry"
  [[ -d $CACHE/$1 ]] || mv -T "$partial/entry" "$CACHE/$1"
)

link_tool() { # PATH
  mkdir -p "$DOWNLOADS"
  ln -sf "$(realpath --no-symlinks "$1")" "$DOWNLOADS/"
}

install_kubernetes() {
  local program
  install_runtime
  if kubernetes_is_on_path; then
    for program in "${KUBERNETES_PROGRAMS[@]}"; do link_tool "$(on_path "$program")"; done
  else
    cache "kubernetes-$KUBERNETES_VERSION" fetch_kubernetes
    for program in "${KUBERNETES_PROGRAMS[@]}"; do link_tool "$CACHE/kubernetes-$KUBERNETES_VERSION/bin/$program"; done
  fi
}

install_helm() {
  if helm_is_on_path; then
    link_tool "$(on_path helm)"
  else
    cache "helm-$HELM_VERSION" fetch_helm
    link_tool "$CACHE/helm-$HELM_VERSION/bin/helm"
  fi
}
