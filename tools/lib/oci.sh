# shellcheck shell=bash
# Writes an OCI archive with an image for each architecture. It needs no builder, no registry and no root.

OCI_TYPE=application/vnd.oci.image

# The same files give the same bytes.
pack() { # FOLDER NAME...
  tar --create --directory "$1" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner --mode a+rX,go-w "${@:2}"
}

digest() { echo "sha256:$(sha256sum | cut -c -64)"; }

# Stores standard input, and prints its descriptor.
add_blob() { # LAYOUT MEDIA_TYPE
  local id
  cat >"$1/blob"
  id=$(digest <"$1/blob")
  jq --null-input --arg type "$OCI_TYPE.$2" --arg id "$id" --argjson size "$(stat --format %s "$1/blob")" \
    '{mediaType: $type, digest: $id, size: $size}'
  mv "$1/blob" "$1/blobs/${id/://}"
}

# Prints the descriptor of its manifest.
add_image() { # LAYOUT ARCHITECTURE ROOT SETTINGS_JSON
  local layer config platform="{\"architecture\": \"$2\", \"os\": \"linux\"}"
  layer=$(pack "$3" . | gzip --no-name | add_blob "$1" layer.v1.tar+gzip)
  config=$(jq --compact-output --argjson settings "$4" --arg content "$(pack "$3" . | digest)" \
    '. + {config: $settings, rootfs: {type: "layers", diff_ids: [$content]}}' <<<"$platform" | add_blob "$1" config.v1+json)
  jq --compact-output --arg type "$OCI_TYPE.manifest.v1+json" --argjson layer "$layer" \
    '{schemaVersion: 2, mediaType: $type, config: ., layers: [$layer]}' <<<"$config" |
    add_blob "$1" manifest.v1+json | jq --argjson platform "$platform" '. + {platform: $platform}'
}

index_of_descriptors() {
  jq --compact-output --slurp --arg type "$OCI_TYPE.index.v1+json" '{schemaVersion: 2, mediaType: $type, manifests: .}'
}

# ROOTS has a folder of files for each architecture. The archive goes to standard output.
oci_archive() ( # NAME ROOTS SETTINGS_JSON
  shopt -s inherit_errexit
  layout=$(mktemp -d)
  trap 'rm -rf "$layout"' EXIT
  mkdir -p "$layout/blobs/sha256"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  images=$(for root in "$2"/*; do add_image "$layout" "${root##*/}" "$root" "$3"; done)
  index_of_descriptors <<<"$images" | add_blob "$layout" index.v1+json |
    jq --arg name "$1" '.annotations = {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $name}' |
    index_of_descriptors >"$layout/index.json"
  pack "$layout" oci-layout index.json blobs
)
