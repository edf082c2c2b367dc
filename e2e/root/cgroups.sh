# shellcheck shell=bash
# One cgroup for the control plane and one for each node. On v1 they are children of the caller's, and stay under its
# limits. On v2 they are children of the top one, since a cgroup that holds processes cannot hand controllers down.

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

join_cgroup() { # NAME
  local parent parents setting
  if is_cgroup_v2; then
    sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    parents=(/sys/fs/cgroup)
  else
    mapfile -t parents < <(v1_parents)
  fi
  for parent in "${parents[@]}"; do
    mkdir -p "$parent/$1"
    if [[ $parent == /sys/fs/cgroup/cpuset* ]]; then
      for setting in cpuset.cpus cpuset.mems; do cat "$parent/$setting" >"$parent/$1/$setting"; done
    fi
    echo "$BASHPID" >"$parent/$1/cgroup.procs"
  done
}

cgroup_folders() { # [NAME]
  find /sys/fs/cgroup -regextype posix-extended -type d -regex ".*/${1:-hpcq-(control|node-[0-9]+)}" -prune -print 2>/dev/null || true
}

cgroup_pids() { # [NAME]
  local folder
  while read -r folder; do
    find "$folder" -name cgroup.procs -exec cat {} + 2>/dev/null || true
  done < <(cgroup_folders "$@")
}

remove_cgroups() { # [NAME]
  local folder
  while read -r folder; do find "$folder" -depth -type d -delete || return; done < <(cgroup_folders "$@")
}
