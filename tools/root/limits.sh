# shellcheck shell=bash
# How much of the machine the cluster may take. Each node's kubelet believes that it has all of it.

# In MiB. File pages count too, and are given back first. A passing `make test` needs about 2 GiB besides them.
memory_limit() {
  local total
  read -r _ total _ </proc/meminfo
  [[ ${HPCQ_MEMORY_MIB:-1024} =~ ^[1-9][0-9]{3,7}$ ]] ||
    die "HPCQ_MEMORY_MIB must be a number of MiB from 1000 up, not '$HPCQ_MEMORY_MIB'."
  echo "${HPCQ_MEMORY_MIB:-$((total * 2 / 3 / 1024))}"
}

# Threads count as processes. The machine keeps at least half of its own.
process_limit() {
  local most=32768 setting
  for setting in /proc/sys/kernel/{pid_max,threads-max}; do (($(<"$setting") >= most)) || most=$(<"$setting"); done
  echo $((most / 2))
}

# A hierarchy has only the files of its version and its controllers.
set_if_present() { # FILE VALUE
  [[ ! -e $1 ]] || echo "$2" >"$1"
}

limit_cluster() { # CGROUP_FOLDER
  local memory
  memory=$(memory_limit)M
  set_if_present "$1/memory.use_hierarchy" 1
  set_if_present "$1/memory.limit_in_bytes" "$memory"
  set_if_present "$1/memory.memsw.limit_in_bytes" "$memory"
  set_if_present "$1/memory.max" "$memory"
  set_if_present "$1/memory.swap.max" 0
  set_if_present "$1/pids.max" "$(process_limit)"
  # The weight of five ordinary cgroups, so that the tests' own programs do not starve the heartbeats.
  set_if_present "$1/cpu.shares" 5120
  set_if_present "$1/cpu.weight" 500
}

# So that one node cannot leave the control plane without threads. 110 pods take about 2,000.
limit_node() { # CGROUP_FOLDER
  set_if_present "$1/pids.max" $(($(process_limit) / 2))
}

check_room() { # STATE_FOLDER
  local free least=4
  memory_limit >/dev/null
  free=$(df --output=avail --block-size 1G "${1%/*}/" | tail -n 1)
  ((free >= least)) || die "the cluster needs $least GiB on the disk of $1, which has $((free)). Free some, or set HPCQ_STATE_PARENT."
}
