# shellcheck shell=bash disable=SC2034
# What a node is like. Its options are kept in its folder, one word a line, and a later one wins.

declare -A OPTION
LABELS=()

standard_options() { # NODE
  local shaped=(--shape 1x9x1 --gpus 2 --taint '' --pool shaped --label hpcq.io/gpu-type=standin)
  case $1 in
    node-1) printf '%s\n' --taint hpcq.io/dedicated --pool pinned ;;
    node-2) printf '%s\n' "${shaped[@]}" --label feature.hpcq.io/ib=true ;;
    node-3) printf '%s\n' "${shaped[@]}" ;;
    node-4) printf '%s\n' --shape 2x16x4@0,8,252,253,254,255 --cpu-policy none --topology-policy none --gpus 4 --plugin hpcq ;;
  esac
}

# Sets OPTION and LABELS.
parse_options() { # WORD...
  local -A forms=(
    [shape]='none|[1-9][0-9]?x[1-9][0-9]{0,2}x[1-8](@(0|[1-9][0-9]{0,2})(,[1-9][0-9]{0,2})*)?'
    [numa-per-socket]='[1-8]' [numbering]='power|x86' [gpus]='[0-9]|1[0-6]' [plugin]='vendor|hpcq'
    [cpu-policy]='static|none' [cpu-options]='|[a-z-]+(,[a-z-]+)*' [reserved-cpus]='|[0-9]+([,-][0-9]+)*'
    [topology-policy]='none|best-effort|restricted|single-numa-node' [topology-scope]='container|pod'
    [pool]='[a-z0-9-]+' [taint]='[a-z0-9./-]*' [label]='[A-Za-z0-9./_-]+=[A-Za-z0-9._-]*'
  )
  OPTION=([shape]=none [numa-per-socket]=1 [numbering]=power [gpus]=0 [plugin]=vendor [cpu-policy]=static [cpu-options]=''
    [reserved-cpus]='' [topology-policy]=best-effort [topology-scope]=container [pool]=extra [taint]=lab.hpcq.io/extra)
  LABELS=()
  local name form
  while (($#)); do
    name=${1#--}
    [[ $1 == --?* && ${forms[$name]:-} ]] || die "a node has no option '$1'. See \`tools/cluster help\`."
    (($# > 1)) || die "$1 needs a value."
    form="^(${forms[$name]})$"
    [[ $2 =~ $form ]] || die "$1 cannot be '$2'. See \`tools/cluster help\`."
    if [[ $name == label ]]; then LABELS+=("$2"); else OPTION[$name]=$2; fi
    shift 2
  done
  check_options
  LABELS+=("lab.hpcq.io/pool=${OPTION[pool]}")
  [[ ${OPTION[plugin]} != hpcq ]] || LABELS+=(hpcq.io/device-plugin=true)
}

is_shaped() { [[ ${OPTION[shape]} != none ]]; }

check_options() {
  local sockets cores threads listed ids zones=${OPTION[numa-per-socket]}
  [[ ${OPTION[cpu-policy]} == static || -z ${OPTION[cpu-options]} ]] || die "--cpu-options needs --cpu-policy static."
  if ! is_shaped; then
    [[ ${OPTION[gpus]} == 0 && $zones == 1 && ${OPTION[numbering]} == power ]] ||
      die "--gpus, --numa-per-socket and --numbering need a --shape."
    return
  fi
  IFS=x@ read -r sockets cores threads listed <<<"${OPTION[shape]}"
  ((sockets * cores > 1 && sockets * cores * threads <= 2048)) || die "a shape needs at least 2 cores, and at most 2048 CPUs."
  ((cores % zones == 0)) || die "$cores cores cannot be divided among $zones NUMA nodes."
  [[ -n $listed ]] || return 0
  IFS=, read -ra ids <<<"$listed"
  ((${#ids[@]} >= sockets * zones)) || die "${OPTION[shape]} needs at least $((sockets * zones)) NUMA ids."
  printf '%s\n' "${ids[@]}" | sort --numeric-sort --unique --check=quiet || die "list the NUMA ids in rising order."
  [[ ${OPTION[topology-policy]} == none ]] || ((ids[-1] < 64)) ||
    die "a kubelet crashes on the NUMA id ${ids[-1]} unless it has --topology-policy none."
}

read_options() { # NODE FURTHER_WORD...
  local words
  mapfile -t words <"$STATE/$1/options"
  parse_options "${words[@]}" "${@:2}"
}
