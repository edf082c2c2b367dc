# shellcheck shell=bash
# Writes a node's hardware and settings, as OPTION describes them. A shaped node's kubelet reads a generated topology and
# decides for it, and runc-fold drops the cpusets that result.

configure_hardware() { # NODE
  local home=$STATE/$1
  mkdir -p "$home/hardware/pci"
  is_shaped || return 0
  "$TOOLS/node/fake-hardware" "$home/hardware" "${OPTION[shape]}" "${OPTION[gpus]}" "${OPTION[numa-per-socket]}" "${OPTION[numbering]}"
  [[ ${OPTION[gpus]} == 0 || ${OPTION[plugin]} != vendor ]] || cat "$home"/hardware/pci/*/numa_node >"$home/hardware/vendor-gpus"
}

configure_runtime() { # NODE
  local home=$STATE/$1 runc=runc
  ! is_shaped || runc=$STATE/bin/runc-fold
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
  local home=$STATE/$1 sysfs=/sys/devices/system/cpu reserved=${OPTION[reserved-cpus]} options=${OPTION[cpu-options]}
  local taint=${OPTION[taint]} cgroups='cgroupsPerQOS: true'
  ! is_shaped || sysfs=$home/hardware/cpu
  [[ ${OPTION[cpu-policy]} == none || -n $reserved ]] || reserved=$(<"$sysfs/cpu0/topology/thread_siblings_list")
  # Under this policy a kubelet writes every CPU that it sees into its pods' cgroup, and the kernel refuses.
  if is_shaped && [[ ${OPTION[cpu-policy]} == none ]]; then cgroups=$'cgroupsPerQOS: false\nenforceNodeAllocatable: []'; fi
  options=${options:+${options//,/: \"true\", }: \"true\"}
  cat >"$home/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $(node_address "$1")
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: ${PATIENCE}s
registerWithTaints: [${taint:+{key: $taint, value: \"true\", effect: NoSchedule\}}]
cpuManagerPolicy: ${OPTION[cpu-policy]}
cpuManagerPolicyOptions: {$options}
cpuManagerReconcilePeriod: 1s
reservedSystemCPUs: "$reserved"
topologyManagerPolicy: ${OPTION[topology-policy]}
topologyManagerScope: ${OPTION[topology-scope]}
$cgroups
# A heartbeat every 5 s, so that a busy machine can miss several within the 40 s of grace.
nodeLeaseDurationSeconds: 20
# A restarted kubelet offers its GPUs again with its next status. Only a changed one is sent so often.
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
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
# So that a job that outgrows its scratch space is noticed within a test's patience.
volumeStatsAggPeriod: 10s
evictionHard: {memory.available: 100Mi}
YAML
}
