# shellcheck shell=bash
# Puts conda-forge's Apptainer into the images of tests. It needs downloads.sh.

APPTAINER=$CHECKOUT/target/apptainer

fetch_apptainer() {
  [[ -x $APPTAINER/bin/apptainer ]] || from_conda "$APPTAINER" apptainer=1.4 ||
    die "Apptainer comes from conda-forge, which needs micromamba or conda."
}

# Copies programs into a root file system, at their own paths, with the libraries that they load.
add_programs() { # FOLDER PROGRAM...
  local file
  { printf '%s\n' "${@:2}" && { ldd "${@:2}" 2>/dev/null || true; } | grep -oP '^\t(.* => )?\K/\S+'; } | sort -u |
    while read -r file; do install -D "$file" "$1$(realpath --no-symlinks "$file")"; done
}

# The root must have /usr/bin, with a shell. --nv needs ldconfig and its cache.
add_apptainer() { # FOLDER
  local name
  fetch_apptainer
  add_programs "$1" "$APPTAINER"/{bin/{apptainer,squashfuse_ll,fuse-overlayfs,unsquashfs},libexec/apptainer/bin/starter}
  # glibc loads this one only when a thread ends.
  add_programs "$1" "$(realpath --no-symlinks "$(cc -print-file-name=libgcc_s.so.1)")"
  mkdir -p "$1/var/tmp"
  cp -R --parents "$APPTAINER"/{etc/apptainer,var/apptainer} "$1"
  install -D "$(PATH=$PATH:/sbin type -P ldconfig)" "$1/usr/bin/ldconfig"
  install -D --mode 644 /etc/ld.so.cache "$1/etc/ld.so.cache"
  install -D --mode 644 --no-target-directory /etc/localtime "$1/etc/localtime"
  for name in apptainer singularity squashfuse_ll fuse-overlayfs unsquashfs; do
    ln -sf "$APPTAINER/bin/${name/singularity/apptainer}" "$1/usr/bin/$name"
  done
}

make_sif() { # FOLDER FILE
  fetch_apptainer
  PATH=$APPTAINER/bin:$PATH apptainer --silent build --force --notest "$2" "$1"
}
