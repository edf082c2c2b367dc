# shellcheck shell=bash
# Makes images from folders and loads them into the nodes, with no registry and no image builder.

# The same files give the same image. Prints its id.
load_folder() ( # NAME FOLDER SETTINGS_JSON
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  tar -cf "$work/layer.tar" -C "$2" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner --mode a+rX . || exit
  layer=$(sha256sum <"$work/layer.tar")
  printf '{"architecture": "%s", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$ARCH" "$3" "${layer:0:64}" >"$work/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$1" >"$work/manifest.json"
  tar -cf "$work/image.tar" -C "$work" manifest.json config.json layer.tar || exit
  machine import "$work/image.tar" "$1" >&2 || exit
  sha256sum <"$work/config.json" | cut -c -64
)

load_image() { # NAME FOLDER
  [[ $1 =~ ^localhost/[a-z0-9][a-z0-9._/-]*:[A-Za-z0-9_][A-Za-z0-9._-]*$ ]] ||
    die "name the image like localhost/solver:1, not '$1'."
  [[ -d $2 ]] || die "$2 is not a folder."
  # The default command is what holds a pod's namespaces open when the image serves as the sandbox.
  load_folder "$1" "$2" '{"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["sleep", "2147483647"]}' >/dev/null
}

import_archive() { # FILE
  [[ -f $1 ]] || die "$1 is not a file."
  machine import "$(realpath "$1")" "$(realpath "$1")"
}

load_busybox() {
  local root=$CLUSTER/images/busybox
  rm -rf "$root"
  mkdir -p "$root"/{bin,etc,tmp,usr}
  chmod 1777 "$root/tmp"
  ln -s ../bin "$root/usr/bin"
  cp "$(type -P busybox)" "$root/bin/"
  "$root/bin/busybox" --install "$root/bin"
  load_image "$BUSYBOX_IMAGE" "$root"
}

chart_version() { sed -n 's/^appVersion: "\(.*\)"/\1/p' "$CHECKOUT/charts/hpcq/Chart.yaml"; }

# The image that the Dockerfile describes, from static binaries. Prints its id.
load_hpcq() { # BINARIES TAG
  local root=$CLUSTER/images/hpcq binaries=$1 version=$2 program
  rm -rf "$root"
  mkdir -p "$root"
  for program in hpcq hpcq-client hpcq-launcher hpcq-agent hpcq-pmix hpcq-image; do
    # The release that `make upgrade` starts from lacks these.
    [[ ! $program =~ client|pmix|image || -e $binaries/$program ]] || continue
    is_static "$binaries/$program" || die "$binaries/$program is missing, or is not statically linked."
    strip -o "$root/$program" "$binaries/$program" || return
  done
  load_folder "localhost/hpcq:$version" "$root" '{"User": "65532:65532", "Entrypoint": ["/hpcq"]}'
}
