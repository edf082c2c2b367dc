# shellcheck shell=bash
# Finds or fetches containerd and etcd, in the versions that centres run, and links them into target/tools.
# Debian 12's own are older, so the programs are unpacked into the cache and no package is installed.

CONTAINERD_PROGRAMS=(containerd containerd-shim-runc-v2 ctr)
# Where there is no Debian to take them from.
CONTAINERD_VERSION=2.1.4
ETCD_VERSION=3.5.21

# It also fails for a program that does not start here, such as one built for a newer C library.
has_version() { # PROGRAM LEAST
  [[ $("$1" --version 2>/dev/null) =~ \ v?([0-9]+\.[0-9]+)\. ]] &&
    printf '%s\n' "$2" "${BASH_REMATCH[1]}" | sort --version-sort --check=quiet
}

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 2>/dev/null | grep -m 1 .
}

# From the machine's own mirror, with lists of its own. apt checks Debian's signature and the package's checksum.
from_debian() ( # FOLDER SUITE PACKAGE PROGRAM...
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg private=$1.apt
  [[ -e $keyring ]] && type -P apt-get >/dev/null || exit
  mirror=$(debian_mirror) || { as_root apt-get update -qq; mirror=$(debian_mirror); } || exit
  say "Fetching from Debian's suite $2: $3"
  mkdir -p "$private"/{lists/partial,cache} "$1/bin" && cd "$private" || exit
  echo "deb [signed-by=$keyring target=Packages arch=$(dpkg --print-architecture)] $mirror $2 main" >sources.list
  cat >apt.conf <<CONF
Dir::Etc::SourceList "$private/sources.list"; Dir::Etc::SourceParts "-"; Dir::Cache "$private/cache";
Dir::State::Lists "$private/lists"; Dir::State::Status "/dev/null"; APT::Sandbox::User "$(id -un)"; APT::Default-Release "";
// The machine's hooks are for the machine's own lists.
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
CONF
  apt-get -qq --config-file apt.conf update && apt-get -qq --config-file apt.conf download "$3" &&
    dpkg-deb --extract ./*.deb files && cd files/usr/bin && mv "${@:4}" "$1/bin/"
)

fetch_containerd() { # FOLDER
  local releases=${HPCQ_CONTAINERD_RELEASES:-https://github.com/containerd/containerd/releases/download}
  from_debian "$1" forky containerd "${CONTAINERD_PROGRAMS[@]}" && has_version "$1/bin/containerd" 2.0 && return
  install_packages curl
  mkdir -p "$1/bin"
  local archive=$releases/v$CONTAINERD_VERSION/containerd-static-$CONTAINERD_VERSION-linux-$ARCH.tar.gz
  download "$archive" "$archive.sha256sum" "$1.tar.gz"
  tar -xzf "$1.tar.gz" -C "$1" --no-same-owner "${CONTAINERD_PROGRAMS[@]/#/bin/}"
}

fetch_etcd() { # FOLDER
  local releases=${HPCQ_ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download} name=etcd-v$ETCD_VERSION-linux-$ARCH
  from_debian "$1" trixie etcd-server etcd && has_version "$1/bin/etcd" 3.5 && return
  install_packages curl
  mkdir -p "$1/bin"
  download "$releases/v$ETCD_VERSION/$name.tar.gz" "$releases/v$ETCD_VERSION/SHA256SUMS" "$1.tar.gz"
  tar -xzf "$1.tar.gz" -C "$1/bin" --no-same-owner --strip-components 1 "$name/etcd"
}

# The first program gives the version, and the others must be beside it.
install_daemon() { # LEAST OLDEST PROGRAM...
  local least=$1 path program
  [[ -z ${HPCQ_OLD_RUNTIME:-} ]] || least=$2
  if ! { path=$(on_path "$3") && has_version "$path" "$least" && (cd "${path%/*}" && ls "${@:3}" &>/dev/null); }; then
    cache "$3-$1" "fetch_$3"
    path=$CACHE/$3-$1/bin/$3
  fi
  for program in "${@:3}"; do link_tool "${path%/*}/$program"; done
}

install_runtime() {
  install_daemon 2.0 1.6 "${CONTAINERD_PROGRAMS[@]}"
  install_daemon 3.5 3.4 etcd
}
