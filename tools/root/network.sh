# shellcheck shell=bash disable=SC2034
# A bridge in the control plane's namespace joins the nodes and this machine. That namespace has no route out, so the
# cluster can neither reach nor answer another machine.

HUB=hpcq-control
LINK=hpcq-cluster
SERVICES=$NET.15.0/24
API_SERVICE=$NET.15.1

node_address() { echo "$NET.0.$((10 + ${1#node-}))"; }
pod_range() { echo "$NET.${1#node-}.0/24"; }

existing_namespaces() {
  local namespace
  for namespace in "$HUB" "${POSSIBLE_NODES[@]/#/hpcq-}"; do [[ ! -e /run/netns/$namespace ]] || echo "$namespace"; done
}

check_network() {
  local taken
  unshare --net sh -c 'ip link add name test0 type bridge && ip link add name test1 type veth peer name test2' ||
    die "the kernel cannot make bridges and veth pairs. Load the modules bridge and veth."
  taken=$(ip -4 route show root "$NET_RANGE" | grep -v " dev $LINK ") || return 0
  die "the cluster needs the addresses $NET_RANGE, which this machine routes already (a VPN may): $taken"
}

create_network() {
  ip netns add "$HUB"
  ip link add "$LINK" type veth peer name machine netns "$HUB"
  # There is no kube-proxy. The Service kubernetes is an address of the API server itself.
  ip -netns "$HUB" -batch - <<IP
link set lo up
address add $API_SERVICE/32 dev lo
link add name hub address 02:00:00:00:00:01 type bridge
address add $API/24 dev hub
link set hub up
link set machine master hub up
IP
  ip netns exec "$HUB" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
  ip -batch - <<IP
address add $NET.0.254/24 dev $LINK
link set $LINK up
route add $NET_RANGE via $API
IP
}

# Launchers and agents report to the cluster IP of hpcq-history, on this port.
start_service_proxy() {
  ip -netns "$HUB" route add local "$SERVICES" dev lo
  spawn service-proxy python3 -I "$STATE/bin/service-proxy.py" "$API" "$STATE/pki" 8082
}

connect_node() { # NODE
  ip netns add "hpcq-$1"
  ip -netns "$HUB" -batch - <<IP
link add $1 type veth peer name eth0 netns hpcq-$1
link set $1 master hub up
route replace $(pod_range "$1") via $(node_address "$1")
IP
  # A fixed hardware address, since the neighbours remember that of a node which this one replaces.
  ip -netns "hpcq-$1" -batch - <<IP
link set lo up
link set eth0 address 02:00:00:00:01:$(printf %02x "${1#node-}")
address add $(node_address "$1")/24 dev eth0
link set eth0 up
route add default via $API
IP
}

disconnect_node() { # NODE
  ! ip -netns "$HUB" link show "$1" &>/dev/null || ip -netns "$HUB" link delete "$1"
  [[ ! -e /run/netns/hpcq-$1 ]] || ip netns delete "hpcq-$1"
}

remove_network() {
  local namespace
  # Deleting the namespace would take the link too, but only some time later.
  [[ ! -e /sys/class/net/$LINK ]] || ip link delete "$LINK"
  for namespace in $(existing_namespaces); do ip netns delete "$namespace"; done
}
