# shellcheck shell=bash disable=SC2034
# Runs cargo so that the tests and the local cluster's image share one compilation of every dependency.

# shellcheck source=tools/lib/openpmix.sh
. "$TOOLS/lib/openpmix.sh"

RUST_PACKAGES=(gcc libc6-dev)
# Other distributions have no static OpenPMIx, and there the local cluster runs without PMIx.
! type -P apt-get >/dev/null || RUST_PACKAGES+=("${OPENPMIX_PACKAGES[@]}")

check_rust() {
  local needed found
  needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$CHECKOUT/Cargo.toml")
  found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) ||
    die "there is no working cargo on PATH. Install Rust $needed or later (see https://rustup.rs). Run make without sudo."
  printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet ||
    die "cargo is $found, and hpcq needs $needed or later. With rustup, run: rustup update stable"
}

binaries_folder() {
  local folder=debug
  [[ ${PROFILE:-} != release ]] || folder=release
  echo "${CARGO_TARGET_DIR:-$CHECKOUT/target}/$(rustc --print host-tuple)/$folder"
}

# Always the whole workspace, since another choice of packages unifies features differently and compiles kube again.
# Naming the target keeps static linking away from procedural macros, and the output away from a plain cargo build's.
workspace_cargo() { # SUBCOMMAND ARGUMENT...
  RUSTFLAGS="${RUSTFLAGS:+$RUSTFLAGS }-C target-feature=+crt-static" CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CHECKOUT/target} \
    cargo "$1" --manifest-path "$CHECKOUT/Cargo.toml" --workspace --target "$(rustc --print host-tuple)" "${@:2}"
}

build_binaries() {
  say "Building hpcq"
  case ${PROFILE:-dev} in
    # With --examples, cargo resolves features as it does for tests.
    dev) workspace_cargo build --bins --examples ;;
    release) workspace_cargo build --bins --release ;;
    *) die "PROFILE must be dev or release, not '$PROFILE'." ;;
  esac
}

cargo_test() { # unit|e2e ARGUMENT...
  HPCQ_SUITE=$1 workspace_cargo test --no-fail-fast \
    --config "target.'cfg(all())'.runner = ['bash', '''$TOOLS/lib/suite-runner''']" "${@:2}"
}
