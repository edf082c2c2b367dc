# shellcheck shell=bash
# Finds and installs the distribution's packages. Names are Debian's.

declare -A PACKAGE_PROVIDES=(
  [gcc]='a C compiler, cc'
  [libc6-dev]='the static C library, libc.a (glibc-static on Fedora)'
  [shellcheck]='shellcheck'
  [runc]='runc'
  [containernetworking-plugins]='the CNI plugins, in /usr/lib/cni, /usr/libexec/cni or /opt/cni/bin'
  [busybox-static]='a statically linked busybox'
  [iproute2]='ip'
  [openssl]='openssl, 3.0 or later'
  [python3]='python3, 3.9 or later'
  [curl]='curl'
  [postgresql]='a PostgreSQL server: initdb, pg_ctl and createdb'
  [libpmi2-0-dev]="Slurm's libpmi2, with its header"
  [prometheus]='prometheus and promtool, 2.42 or later'
  [python3-aiosmtpd]='the SMTP server aiosmtpd'
)

has_package() {
  case $1 in
    gcc) type -P cc ;;
    libc6-dev) [[ $(cc -print-file-name=libc.a) == /* ]] ;;
    containernetworking-plugins) cni_folder ;;
    busybox-static) is_static "$(type -P busybox)" ;;
    iproute2) type -P ip ;;
    postgresql) type -P initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' ;;
    libpmi2-0-dev) [[ -e /usr/include/slurm/pmi2.h ]] ;;
    python3-aiosmtpd) type -P aiosmtpd ;;
    *) type -P "$1" || [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1") == installed ]] ;;
  esac &>/dev/null
}

missing_packages() { # PACKAGE...
  local package
  for package; do has_package "$package" || echo "$package"; done
}

# Stops with a list for the user where there is no apt to install from.
check_packages() { # PACKAGE...
  local package list=
  ! type -P apt-get >/dev/null || return 0
  for package in $(missing_packages "$@"); do list+=$'\n'"  - ${PACKAGE_PROVIDES[$package]:-$package}"; done
  [[ -z $list ]] || die "install these with your distribution's package manager, then try again:$list"
}

install_packages() ( # PACKAGE...
  [[ -n $(missing_packages "$@") ]] || exit 0
  # Tests that run side by side take turns, since `apt-get update` does not wait for its lock.
  exec 8<"$TOOLS/lib"
  flock 8
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || exit 0
  check_packages "${missing[@]}"
  ((EUID == 0)) || type -P sudo >/dev/null || die "there is no sudo here. As root, run: apt-get install ${missing[*]}"
  say "Installing with apt: ${missing[*]}"
  # One broken third-party source fails the update, though the packages can still be had.
  as_root apt-get update -qq || true
  output=$(as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout="$PATIENCE" -- "${missing[@]}" 2>&1 8<&-) || die "apt could not install ${missing[*]}:"$'\n'"$output"
)
