# shellcheck shell=bash
# The cgroup hpcq-cluster, which holds one for the control plane and one for each node. On v1 it is a child of its maker's,
# and stays under those limits. On v2 it is a child of the top one, since a cgroup with processes cannot hand controllers down.

CLUSTER_CGROUP=hpcq-cluster

is_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints the caller's folder in each v1 hierarchy.
v1_parents() {
  local controllers path
  while IFS=: read -r _ controllers path; do
    [[ -n $controllers && -d /sys/fs/cgroup/${controllers#name=} ]] || continue
    echo "/sys/fs/cgroup/${controllers#name=}${path%/}"
  done <<<"$(</proc/self/cgroup)"
}

check_cgroups() {
  local advice="Use a virtual machine, or a privileged container in the machine's cgroup namespace." controller parent
  if is_cgroup_v2; then
    [[ -w /sys/fs/cgroup/cgroup.subtree_control ]] || die "/sys/fs/cgroup is read-only here. $advice"
    [[ ! -e /sys/fs/cgroup/cgroup.type || -z $(</sys/fs/cgroup/cgroup.procs) ]] ||
      die "the top cgroup here is a container's, and cannot hand controllers down. $advice"
    for controller in cpu cpuset memory pids; do
      grep -qw "$controller" /sys/fs/cgroup/cgroup.controllers || die "the kernel offers no $controller cgroup controller."
    done
  else
    for controller in cpu cpuacct cpuset memory pids devices freezer; do
      [[ -e /sys/fs/cgroup/$controller/cgroup.procs ]] || die "no $controller cgroup is mounted in /sys/fs/cgroup. $advice"
    done
    while read -r parent; do
      [[ -w $parent ]] || die "the cgroup $parent is missing or read-only. $advice"
    done < <(v1_parents)
  fi
}

make_cgroup() { # PARENT NAME
  local setting
  ! is_cgroup_v2 || sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
  mkdir -p "$1/$2"
  if [[ $1 == /sys/fs/cgroup/cpuset* ]]; then
    for setting in cpuset.cpus cpuset.mems; do cat "$1/$setting" >"$1/$2/$setting"; done
  fi
}

# Its folders are recorded, since a later command may be called from other cgroups.
create_cluster_cgroup() {
  local parent parents=(/sys/fs/cgroup)
  is_cgroup_v2 || mapfile -t parents < <(v1_parents)
  for parent in "${parents[@]}"; do
    make_cgroup "$parent" "$CLUSTER_CGROUP"
    limit_cluster "$parent/$CLUSTER_CGROUP"
    echo "$parent/$CLUSTER_CGROUP" >>"$RECORD/cgroups"
  done
}

join_cgroup() { # NAME
  local cluster folders
  mapfile -t folders <"$RECORD/cgroups"
  for cluster in "${folders[@]}"; do
    make_cgroup "$cluster" "$1"
    [[ $1 != hpcq-node-* ]] || limit_node "$cluster/$1"
    echo "$BASHPID" >"$cluster/$1/cgroup.procs"
  done
}

# Searches, so that a cluster whose record is lost, or which the release started, can still be removed.
cgroup_folders() { # [NAME]
  find /sys/fs/cgroup -regextype posix-extended -type d -regex ".*/${1:-hpcq-(cluster|control|node-[0-9]+)}" -prune -print 2>/dev/null || true
}

cgroup_files() { # FILE_NAME [NAME]
  local folder
  while read -r folder; do find "$folder" -name "$1" 2>/dev/null || true; done < <(cgroup_folders "${@:2}")
}

# 0 stands for a process that has no id here, and kill would take it for our own group.
cgroup_pids() { # [NAME]
  cgroup_files cgroup.procs "$@" | xargs --no-run-if-empty --delimiter '\n' cat 2>/dev/null | sort -u | grep -x '[1-9][0-9]*' || true
}

write_to_cgroups() { # FILE_NAME VALUE [NAME]
  local file
  # runc may remove one meanwhile.
  while read -r file; do echo "$2" 2>/dev/null >"$file" || true; done < <(cgroup_files "$1" "${@:3}")
}

# Succeeds once nothing is left to kill. A frozen process can neither record another's end, nor end and leave its id to a
# stranger. On v1 it dies only when thawed, and runc may have frozen some too.
kill_cgroup() { # [NAME]
  local pids
  [[ -n $(cgroup_pids "$@") ]] || return 0
  write_to_cgroups freezer.state FROZEN "$@"
  write_to_cgroups cgroup.freeze 1 "$@"
  mapfile -t pids < <(cgroup_pids "$@")
  ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}"
  write_to_cgroups freezer.state THAWED "$@"
  return 1
}

remove_cgroups() { # [NAME]
  local folder
  while read -r folder; do find "$folder" -depth -type d -delete || return; done < <(cgroup_folders "$@")
}
