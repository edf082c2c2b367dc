# shellcheck shell=bash
# The folder that holds the cluster's keys, data and logs. It is outside the checkout, because root owns it and
# containerd cannot work on every file system. Sockets are in $RECORD instead, where their paths stay short.

STATE=$(readlink "$RECORD/state" || echo "$RECORD/state")

can_hold_state() { # FOLDER
  [[ -d $1 && -w $1 && $1 =~ ^/[A-Za-z0-9._/-]*$ ]] || return 1
  [[ $(stat --file-system --format %T "$1") =~ ^(ext2/ext3|xfs|btrfs|f2fs|tmpfs|zfs)$ ]] || return 1
  [[ $(findmnt --noheadings --output OPTIONS --target "$1") != *noexec* ]]
}

choose_state() {
  local parent parents=(/var/lib "$TMPDIR")
  [[ -z $HPCQ_STATE_PARENT ]] || parents=("$HPCQ_STATE_PARENT")
  for parent in "${parents[@]}"; do
    can_hold_state "$parent" || continue
    parent=${parent%/}/hpcq-cluster
    [[ ! -e $parent && ! -L $parent ]] || is_state "$parent" || die "$parent is in the way, and is not the cluster's."
    echo "$parent"
    return
  done
  die "the cluster's state cannot go in ${parents[*]}. Set HPCQ_STATE_PARENT to a folder on a local disk" \
    "(not an overlay, a network file system or noexec), as an absolute path of letters, digits and ._-"
}

is_state() { [[ ! -L $1 && -O $1 && -e $1/made-by-hpcq ]]; }

# A restart of the machine takes $RECORD away and leaves the folder.
state_folders() {
  local folder
  for folder in "$STATE" {/var/lib,"$TMPDIR","${HPCQ_STATE_PARENT:-/var/lib}"}/hpcq-cluster; do
    ! is_state "$folder" || echo "$folder"
  done | sort -u
}

create_state() { # PROGRAM...
  STATE=$(choose_state)
  mkdir "$RECORD"
  echo "$CHECKOUT" >"$RECORD/checkout"
  ln -s "$STATE" "$RECORD/state"
  mkdir -m 700 "$STATE"
  touch "$STATE/made-by-hpcq"
  mkdir "$STATE"/{bin,images,log,pki,shared}
  # Each user's first job makes that user's home in it.
  mkdir -m 1777 "$STATE/shared/home"
  # The cluster must outlive an edit of these scripts, and a `cargo clean`.
  cp "$TOOLS"/node/{mount-cgroups,init,runc-fold} "$@" "$STATE/bin/"
  cp --no-dereference "$DOWNLOADS"/{kube*,containerd*,ctr,etcd} "$STATE/bin/"
  ln -s "$(type -P runc)" "$STATE/bin/"
}

remove_state() {
  local folder
  while read -r folder; do
    # The mark goes last, so that an interrupted removal can be finished.
    find "$folder" -mindepth 1 -maxdepth 1 ! -name made-by-hpcq -exec rm -rf --one-file-system {} +
    rm -r "$folder"
  done < <(state_folders)
  rm -rf --one-file-system "$RECORD"
}
