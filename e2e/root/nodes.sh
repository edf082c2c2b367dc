# shellcheck shell=bash
# The three nodes. node-1 shows the machine's own CPUs and pins for real. The others are shaped: their kubelets read a
# generated topology and decide for it, and runc-fold drops the cpusets that result.

SHAPE=1x9x1
SHAPED_LABELS=lab.hpcq.io/pool=shaped,hpcq.io/gpu-type=standin
declare -A NODE_LABELS=(
  [node-1]=lab.hpcq.io/pool=pinned
  [node-2]="$SHAPED_LABELS,feature.hpcq.io/ib=true"
  [node-3]=$SHAPED_LABELS
)

is_shaped() { [[ $1 != node-1 ]]; }

node_ctr() { ctr --address "$RECORD/$1/containerd/containerd.sock" --namespace k8s.io "${@:2}"; }

configure_runtime() { # NODE
  local home=$STATE/$1 runc=runc
  ! is_shaped "$1" || runc=$STATE/bin/runc-fold
  cat >"$home/cni/10-pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "$(pod_range "$1")", "dataDir": "$home/addresses"}}]}
JSON
  cat >"$home/containerd.toml" <<TOML
version = 2
root = "$home/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$BUSYBOX_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "$(cni_folder)", conf_dir = "$home/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "$runc"
TOML
}

configure_kubelet() { # NODE
  local home=$STATE/$1 cpus=/sys/devices/system/cpu taints='{key: hpcq.io/dedicated, value: "true", effect: NoSchedule}'
  if is_shaped "$1"; then
    "$E2E/node/fake-sysfs" "$SHAPE" "$home/shape"
    cpus=$home/shape/cpu taints=
  fi
  cat >"$home/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $(node_address "$1")
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: ${PATIENCE}s
registerWithTaints: [$taints]
cpuManagerPolicy: static
cpuManagerReconcilePeriod: 1s
reservedSystemCPUs: "$(<"$cpus/cpu0/topology/thread_siblings_list")"
topologyManagerPolicy: best-effort
# A heartbeat every 5 s, so that a busy machine can miss several within the 40 s of grace.
nodeLeaseDurationSeconds: 20
# Changed settings reach the controller in seconds.
syncFrequency: 5s
# The machine is not the kubelet's alone, and no image can be pulled again.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: $home/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
YAML
}

start_nodes() {
  local node
  for node in "${NODES[@]}"; do
    mkdir -p "$STATE/$node"/{cni,kubelet/device-plugins} "$STATE/log/$node" "$RECORD/$node"
    chmod 711 "$RECORD/$node"
    configure_runtime "$node"
    configure_kubelet "$node"
    spawn "$node" unshare --uts --cgroup "$STATE/bin/init" "$node" "$STATE" "$RECORD/$node" \
      --node-ip "$(node_address "$node")" --node-labels "${NODE_LABELS[$node]}"
  done
  for node in "${NODES[@]}"; do await_daemons "$node's containerd" runtime_answers "$node"; done
}

runtime_answers() { [[ -S $RECORD/$1/containerd/containerd.sock ]] && node_ctr "$1" version; }

node_is_ready() { # NODE
  local gpus='' found
  ! is_shaped "$1" || gpus=2
  found=$(admin get node "$1" --request-timeout 30s --output \
    'jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.allocatable.nvidia\.com/gpu} {.spec.taints[*].key}')
  echo "Its readiness, GPUs and taints are: $found"
  [[ $found == "True $gpus "* && ! $found =~ node.kubernetes.io/(not-ready|unreachable) ]]
}

start_kubelets() {
  local node
  say "Waiting for the kubelets"
  for node in "${NODES[@]}"; do release_kubelet "$node"; done
  for node in "${NODES[@]}"; do await_daemons "$node to be ready" node_is_ready "$node"; done
  await_daemons "the default service account" admin get serviceaccount default
}
