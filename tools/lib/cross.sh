# shellcheck shell=bash
# Builds the released programs for any architecture, and gathers the image's files. Architectures have Kubernetes' names.

# A cargo profile: release, or dev for a quick trial.
PROFILE=${PROFILE:-release}
declare -A PROCESSORS=([amd64]=x86_64 [ppc64le]=powerpc64le [arm64]=aarch64)
declare -A DEBIAN_ARCHITECTURES=([amd64]=amd64 [ppc64le]=ppc64el [arm64]=arm64)
# What the agent links, and what NVIDIA's NVML does.
LIBRARIES=(libc.so.6 libm.so.6 libgcc_s.so.1 libdl.so.2 libpthread.so.0 librt.so.1)
CA_BUNDLE=${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}

rust_target() { echo "${PROCESSORS[$1]}-unknown-linux-gnu"; }

c_compiler() { # ARCHITECTURE
  if [[ $1 == "$ARCH" ]]; then echo cc; else echo "${PROCESSORS[$1]}-linux-gnu-gcc"; fi
}

library_path() { # ARCHITECTURE FILE
  local path
  path=$("$(c_compiler "$1")" -print-file-name="$2" 2>/dev/null) && [[ $path == /* ]] && echo "$path"
}

check_architecture() {
  [[ -n $1 && -n ${PROCESSORS[$1]:-} ]] || die "cannot build for '$1'. Choose from amd64, ppc64le and arm64."
}

install_toolchain() { # ARCHITECTURE
  local target
  target=$(rust_target "$1")
  install_packages "${RUST_PACKAGES[@]}"
  if ! library_path "$1" libc.a >/dev/null; then
    type -P apt-get >/dev/null || die "install $(c_compiler "$1") with its static C library, then try again."
    install_packages "gcc-${PROCESSORS[$1]//_/-}-linux-gnu" "libc6-dev-${DEBIAN_ARCHITECTURES[$1]}-cross"
  fi
  [[ -d $(rustc --print target-libdir --target "$target") ]] || rustup target add "$target" ||
    die "install Rust's standard library for $target, then try again."
}

programs_folder() { echo "${CARGO_TARGET_DIR:-$CHECKOUT/target}/$(rust_target "$1")/${PROFILE/#dev/debug}"; }

# Static, because the launcher runs inside users' images, and the command on any distribution.
cargo_for() { # ARCHITECTURE SUBCOMMAND ARGUMENT...
  local target options=()
  target=$(rust_target "$1")
  [[ $1 == "$ARCH" ]] || options=(--config "target.$target.linker = '$(c_compiler "$1")'")
  RUSTFLAGS="${RUSTFLAGS:+$RUSTFLAGS }-C target-feature=+crt-static" RUSTC_WORKSPACE_WRAPPER=$TOOLS/lib/dynamic-agent \
    CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CHECKOUT/target} \
    cargo "$2" --locked --manifest-path "$CHECKOUT/Cargo.toml" --profile "$PROFILE" --target "$target" "${options[@]}" "${@:3}"
}

build_programs() { # ARCHITECTURE
  local selection=(--package=hpcq{,-client,-launcher,-image,-pmix,-agent} --bins)
  # The local cluster's choice, so that a trial compiles no dependency again.
  if [[ $PROFILE == dev && $1 == "$ARCH" ]]; then selection=(--workspace --bins --examples); fi
  install_toolchain "$1"
  unpack_openpmix "$1"
  say "Building for $1, with the $PROFILE profile"
  HPCQ_OPENPMIX_ROOT=$(openpmix_root "$1") cargo_for "$1" build "${selection[@]}"
}

# Prints nothing for a static program. Unlike ldd, this reads any architecture's.
loader_of() { LC_ALL=C readelf --program-headers "$1" | sed -n 's/.*interpreter: \(.*\)]$/\1/p'; }

# The libraries are those that the agent was linked against, so their version is never too old for it.
gather_image() { # ARCHITECTURE FOLDER
  local programs program loader library path
  programs=$(programs_folder "$1")
  for program in hpcq hpcq-client hpcq-launcher hpcq-image hpcq-pmix; do
    [[ -z $(loader_of "$programs/$program") ]] || die "$programs/$program is not statically linked."
  done
  loader=$(loader_of "$programs/hpcq-agent")
  [[ -n $loader ]] || die "$programs/hpcq-agent is statically linked, so it could not load NVML."
  [[ -s $CA_BUNDLE ]] || die "there are no root certificates in $CA_BUNDLE. Name a file of them in CA_BUNDLE."

  install -D --target-directory "$2" "$programs"/{hpcq,hpcq-client,hpcq-launcher,hpcq-image,hpcq-pmix,hpcq-agent}
  install -D --mode 644 "$CHECKOUT/LICENSE" "$2/LICENSE"
  copy_openpmix_notices "$1" "$2"
  install -D --mode 644 "$CA_BUNDLE" "$2/etc/ssl/certs/ca-certificates.crt"
  for library in "${loader##*/}" "${LIBRARIES[@]}"; do
    path=$(library_path "$1" "$library") || die "$(c_compiler "$1") does not know of $library."
    install -D "$path" "$2/usr/lib/$library"
  done
  # Distributions differ in which of these their loader searches.
  ln -sfn usr/lib "$2/lib"
  ln -sfn usr/lib "$2/lib64"
}
