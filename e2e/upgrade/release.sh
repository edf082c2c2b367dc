# shellcheck shell=bash
# Builds the released version from the history, and makes a fresh local cluster into a small site that runs it.

# shellcheck source=tools/lib/common.sh
. "${BASH_SOURCE[0]%/*}/../../tools/lib/common.sh"
# shellcheck source=tools/lib/machine.sh
. "$TOOLS/lib/machine.sh"
# shellcheck source=tools/lib/packages.sh
. "$TOOLS/lib/packages.sh"
# shellcheck source=tools/lib/downloads.sh
. "$TOOLS/lib/downloads.sh"
# shellcheck source=tools/lib/rust.sh
. "$TOOLS/lib/rust.sh"
# shellcheck source=tools/lib/images.sh
. "$TOOLS/lib/images.sh"
# shellcheck source=tools/lib/up.sh
. "$TOOLS/lib/up.sh"

RELEASE_COMMIT=8b7c86f
# Its files are in source, and its programs in bin.
RELEASE=$CACHE/release-$RELEASE_COMMIT

# In a target folder of its own: cargo would take this checkout's crates for the release's, which have the same names.
build_release() { # FOLDER
  local program
  git -C "$CHECKOUT" cat-file -e "$RELEASE_COMMIT^{commit}" ||
    die "the history here lacks the release, $RELEASE_COMMIT. In a shallow clone, run: git fetch --unshallow"
  say "Building the release, $RELEASE_COMMIT"
  mkdir -p "$1"/{source,bin}
  git -C "$CHECKOUT" archive "$RELEASE_COMMIT" | tar -x -C "$1/source"
  CHECKOUT=$1/source CARGO_TARGET_DIR=$1/target CARGO_INCREMENTAL=0 workspace_cargo build --quiet --locked --bins
  for program in hpcq hpcq-{launcher,agent,device-plugin}; do
    strip -o "$1/bin/$program" "$(PROFILE=dev CARGO_TARGET_DIR=$1/target binaries_folder)/$program"
  done
  rm -rf "$1/target"
}

prepare_release() {
  check
  install_packages "${PACKAGES[@]}" git jq
  install_kubernetes
  install_helm
  cache "${RELEASE##*/}" build_release
}

# Puts a version's commands where e2e/upgrade/login finds them.
install_commands() { # VERSION BINARIES
  local folder=/var/lib/shared/$1 name
  machine on node-1 mkdir -p "$folder"
  machine on node-1 install /dev/stdin "$folder/hpcq" <"$2/hpcq"
  machine on node-1 install /dev/stdin "$folder/kubectl" <"$DOWNLOADS/kubectl"
  for name in sbatch squeue scancel scontrol sacct; do machine on node-1 ln -s hpcq "$folder/$name"; done
}

add_site_user() { # NAME UID ACCOUNT
  local config=$CLUSTER/$1.kubeconfig home=/var/lib/shared/home/$1
  "$RELEASE/bin/hpcq" user add "$1" --uid "$2" --gid "$2" --account "$3" --home "$home" \
    --subject "system:serviceaccount:$1:login" >/dev/null
  kubectl create serviceaccount login --namespace "$1" >/dev/null
  cp "$KUBECONFIG" "$config"
  kubectl --kubeconfig "$config" config set-credentials admin \
    --token "$(kubectl create token login --namespace "$1" --duration 24h)" >/dev/null
  kubectl --kubeconfig "$config" config set-context --current --namespace "$1" >/dev/null
  machine on node-1 install --directory --owner "$2" --group "$2" "$home" "$home/.kube"
  machine on node-1 install --owner "$2" --group "$2" --mode 600 /dev/stdin "$home/.kube/config" <"$config"
}

start_release() {
  trap 'exit 130' INT TERM HUP
  trap remove_after_check EXIT
  start_cluster "$RELEASE/bin"
  say "Installing the release"
  # The release's launcher must be told which nodes are shaped.
  kubectl label nodes node-{2,3,4} hpcq.io/simulated-cpus=true >/dev/null
  # Under a tag of its own, so that a later image never stands in for it.
  load_hpcq "$RELEASE/bin" "$RELEASE_COMMIT" >/dev/null
  helm install hpcq "$RELEASE/source/charts/hpcq" --namespace hpcq-system --create-namespace \
    --values "$E2E/upgrade/site-values.yaml" --set-string "image.tag=$RELEASE_COMMIT" --wait --timeout "${PATIENCE}s" >/dev/null
  kubectl wait crd --all --for condition=Established --timeout "${PATIENCE}s" >/dev/null
  kubectl apply --filename "$RELEASE/source/e2e/site.yaml" --filename "$E2E/upgrade/policy.yaml" >/dev/null
  install_commands release "$RELEASE/bin"
  add_site_user ada 2001 optics
  add_site_user bob 2002 geology
  kubectl wait --for create --timeout "${PATIENCE}s" "${NODES[@]/#/nodereport/}" >/dev/null
}
