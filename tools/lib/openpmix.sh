# shellcheck shell=bash
# The static libraries that hpcq-pmix links: OpenPMIx and what it uses, as the distribution builds them.

OPENPMIX_PACKAGES=(libpmix-dev libhwloc-dev libevent-dev zlib1g-dev)

openpmix_root() { echo "$CHECKOUT/target/openpmix/$1"; } # ARCHITECTURE

# Unpacks today's packages for a release. apt gets lists of its own, so the machine needs no second architecture.
unpack_openpmix() ( # ARCHITECTURE
  type -P apt-get >/dev/null || die "the image takes OpenPMIx from Debian's packages. Build it on Debian, or with the Dockerfile."
  root=$(openpmix_root "$1")
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work/lists/partial"
  touch "$work/status"
  apt=(apt-get -qq -o "APT::Architecture=${1/ppc64le/ppc64el}" -o "APT::Architectures=${1/ppc64le/ppc64el}"
    -o "Dir::State::Lists=$work/lists" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
    -o "APT::Sandbox::User=$(id --user --name)" -o Acquire::Languages=none)
  say "Fetching OpenPMIx for $1"
  cd "$work" || exit
  # One broken third-party source fails the update, though the packages can still be had.
  "${apt[@]}" update || true
  "${apt[@]}" download "${OPENPMIX_PACKAGES[@]}" || die "apt's sources do not have ${OPENPMIX_PACKAGES[*]} for $1."
  rm -rf "$root"
  mkdir -p "$root"
  # With today's date, so that cargo links them anew.
  for package in *.deb; do dpkg-deb --fsys-tarfile "$package" | tar --extract --touch --directory "$root"; done
  compgen -G "$root/usr/lib/*/pmix2/lib/libpmix.a" >/dev/null || die "this distribution's libpmix-dev has no static library."
)

# Their licences ask that these go with the program.
copy_openpmix_notices() { # ARCHITECTURE FOLDER
  local package
  for package in "${OPENPMIX_PACKAGES[@]}"; do
    install -D --mode 644 "$(openpmix_root "$1")/usr/share/doc/$package/copyright" "$2/usr/share/doc/${package%-dev}/copyright"
  done
}
