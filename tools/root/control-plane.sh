# shellcheck shell=bash disable=SC2034
# Keys, etcd, the API server, the controller manager and the scheduler.

CONTROL_PLANE=(etcd kube-apiserver kube-controller-manager kube-scheduler service-proxy)

certificate() { # NAME SUBJECT OPTION...
  local output
  output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 \
    -keyout "$STATE/pki/$1.key" -out "$STATE/pki/$1.crt" -subj "$2" "${@:3}" 2>&1) ||
    die "openssl, which must be 3.0 or later, failed: $output"
}

add_user() { # FILE_NAME USER GROUP
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,$3" >>"$STATE/pki/tokens.csv"
  cat >"$STATE/pki/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: hpcq-local
clusters:
  - name: hpcq-local
    cluster:
      server: https://$API
      certificate-authority-data: $(base64 --wrap 0 "$STATE/pki/ca.crt")
users:
  - name: $1
    user: {token: "$token"}
contexts:
  - name: hpcq-local
    context: {cluster: hpcq-local, user: $1, namespace: default}
YAML
}

create_keys() {
  local node signed=(-CA "$STATE/pki/ca.crt" -CAkey "$STATE/pki/ca.key" -addext basicConstraints=CA:FALSE)
  certificate ca /CN=hpcq-local
  certificate server /CN=kube-apiserver "${signed[@]}" -addext "subjectAltName=IP:$API,IP:$API_SERVICE,DNS:kubernetes.default.svc"
  certificate kubelet-client /O=system:masters/CN=kube-apiserver "${signed[@]}" -addext extendedKeyUsage=clientAuth
  openssl ecparam -name prime256v1 -genkey -noout -out "$STATE/pki/service-accounts.key"
  add_user admin admin system:masters
  for node in "${POSSIBLE_NODES[@]}"; do add_user "$node" "system:node:$node" system:nodes; done
}

start_api_server() { # OPTION...
  local pki=$STATE/pki
  spawn kube-apiserver kube-apiserver "$@" --etcd-servers http://127.0.0.1:2379 \
    --secure-port 443 --advertise-address "$API" --service-cluster-ip-range "$SERVICES" \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
    --token-auth-file "$pki/tokens.csv" --authorization-mode Node,RBAC --allow-privileged \
    --kubelet-client-certificate "$pki/kubelet-client.crt" --kubelet-client-key "$pki/kubelet-client.key" \
    --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$pki/service-accounts.key" --service-account-signing-key-file "$pki/service-accounts.key"
  await_daemons "the API server" admin get --raw /readyz --request-timeout 30s
}

start_storage_and_api() { # API_SERVER_OPTION...
  say "Starting etcd and the API server"
  create_keys
  # etcd 3.4 starts on other architectures than amd64 only when told to.
  spawn etcd env ETCD_UNSUPPORTED_ARCH="$ARCH" etcd --data-dir "$STATE/etcd"
  start_api_server "$@"
}

start_managers() { # CONTROLLER_MANAGER_OPTION...
  local pki=$STATE/pki
  say "Starting the controller manager and the scheduler"
  local shared=(--kubeconfig "$pki/admin.kubeconfig" --leader-elect=false --secure-port 0 --kube-api-qps 5000 --kube-api-burst 5000)
  spawn kube-controller-manager kube-controller-manager "${shared[@]}" --node-monitor-grace-period 40s \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/service-accounts.key" \
    --flex-volume-plugin-dir "$STATE/volume-plugins" "$@"
  spawn kube-scheduler kube-scheduler "${shared[@]}"
}
