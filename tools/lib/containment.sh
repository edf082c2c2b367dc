# shellcheck shell=bash
# Shows that the cluster which is up is kept apart from the machine, before a check puts it under load. It only reads.

cgroup_setting() { # FILE_NAME...
  local folder name
  while read -r folder; do
    for name; do [[ ! -e $folder/$name ]] || cat "$folder/$name"; done
  done <"$RECORD/cgroups"
}

check_containment() {
  local memory processes total file pid inside
  read -r _ total _ </proc/meminfo
  memory=$(cgroup_setting memory.max memory.limit_in_bytes) processes=$(cgroup_setting pids.max)
  [[ $memory =~ ^[0-9]+$ && ($memory -lt $((total * 1024)) || -n ${HPCQ_MEMORY_MIB:-}) ]] ||
    die "the cluster's memory limit is '$memory'."
  [[ $processes =~ ^[0-9]+$ ]] || die "the cluster's limit on processes is '$processes'."
  for file in "$RECORD"/*.pid; do
    pid=$(<"$file")
    (($(grep -c /hpcq-cluster/ "/proc/$pid/cgroup") == $(wc -l <"$RECORD/cgroups"))) ||
      die "the process of $file is outside the cluster's cgroup."
    [[ $(as_root readlink "/proc/$pid/ns/pid_for_children") != "$(readlink /proc/self/ns/pid)" ]] ||
      die "the process of $file can signal the machine's processes."
  done
  # shellcheck disable=SC2016
  inside=$(machine on node-1 sh -c 'readlink /proc/1/ns/pid; for path; do [ ! -w "$path" ] || echo "$path"; done' - \
    /usr /etc /proc/sys/vm/swappiness /proc/sys/kernel/pid_max /sys/kernel)
  [[ $inside != *"$(readlink /proc/self/ns/pid)"* && $inside != */* ]] || die "node-1 shares these with the machine: $inside"
  say "The cluster is held to $((memory >> 20)) MiB and $processes processes"
}
