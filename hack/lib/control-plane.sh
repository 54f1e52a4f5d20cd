# shellcheck shell=bash disable=SC2154 # the sourcing script sets $dir and its settings
# etcd, kube-apiserver, the controller-manager and the scheduler, with their state in $dir.

node_ip=10.88.0.1

# Picks the API server's port. It lies below the kernel's ephemeral range, so that no outgoing
# connection takes it first, and is locked for as long as the cluster lives, so that no other does.
claim_port() {
  local claim
  mkdir -p "$cache/locks"
  for _ in {1..200}; do
    port=$((20000 + RANDOM % 10000))
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 && continue
    exec {claim}>"$cache/locks/port-$port"
    flock --nonblock "$claim" && return
    exec {claim}>&-
  done
  die "found no free port from 20000 to 29999"
}

# write_kubeconfig FILE USER GROUPS
write_kubeconfig() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,\"$3\"" >>"$dir/pki/tokens.csv"
  cat >"$1" <<END
apiVersion: v1
kind: Config
current-context: rayfleet
clusters:
- name: rayfleet
  cluster:
    server: https://127.0.0.1:$port
    certificate-authority-data: $(base64 -w0 "$dir/pki/ca.crt")
contexts:
- name: rayfleet
  context:
    cluster: rayfleet
    user: $2
users:
- name: $2
  user:
    token: $token
END
}

write_credentials() {
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365) name
  local names=IP:127.0.0.1,IP:$node_ip,IP:10.96.0.1,DNS:localhost,DNS:kubernetes,DNS:kubernetes.default
  names+=,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local
  mkdir "$dir/pki"
  quietly "${request[@]}" -subj /CN=rayfleet-ca -keyout "$dir/pki/ca.key" -out "$dir/pki/ca.crt"
  quietly "${request[@]}" -subj /CN=kubernetes -keyout "$dir/pki/api.key" -out "$dir/pki/api.crt" \
    -CA "$dir/pki/ca.crt" -CAkey "$dir/pki/ca.key" -addext basicConstraints=CA:FALSE -addext "subjectAltName=$names"
  write_kubeconfig "$dir/kubeconfig" admin system:masters
  # The second group is how the audit policy tells the cluster's own requests from those under test.
  for name in setup kube-controller-manager kube-scheduler kubelet kube-proxy coredns; do
    write_kubeconfig "$dir/pki/$name.kubeconfig" "system:$name" system:masters,rayfleet:components
  done
}

setup_kubectl() { kubectl --kubeconfig "$dir/pki/setup.kubeconfig" --cache-dir "$dir/kubectl-cache" --request-timeout 30s "$@"; }

api_flags=()

start_api_server() {
  # A maximum size of 0 would mean 100 MB, not "never rotate".
  daemon kube-apiserver kube-apiserver "${api_flags[@]}" --secure-port "$port" \
    --etcd-servers unix://etcd-client:0 --service-cluster-ip-range 10.96.0.0/16 \
    --tls-cert-file pki/api.crt --tls-private-key-file pki/api.key --token-auth-file pki/tokens.csv \
    --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-key-file pki/api.crt --service-account-signing-key-file pki/api.key \
    --service-account-issuer https://kubernetes.default.svc \
    --allow-privileged --kubelet-preferred-address-types InternalIP \
    --audit-policy-file "$hack/lib/audit-policy.yaml" --audit-log-path "$dir/audit.log" --audit-log-maxsize 1000000
  await kube-apiserver setup_kubectl get --raw /readyz
}

# start_control_plane real|simulated: the kind of kubelet that will serve it. Runs in $dir.
start_control_plane() {
  local controllers=${RAYFLEET_KUBE_CONTROLLERS:-*}
  if [[ $1 == real ]]; then
    # Every address of the sealed node: pods use the bridge, and kubeconfigs loopback.
    api_flags=(--bind-address 0.0.0.0 --advertise-address "$node_ip")
  else
    # An Endpoints object may not name loopback. A simulated Node sends no heartbeats, so nothing
    # may taint it, or evict or collect its pods.
    api_flags=(--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
      --disable-admission-plugins TaintNodesByCondition)
    controllers+=,-node-lifecycle-controller,-taint-eviction-controller,-pod-garbage-collector-controller
  fi

  # Unix sockets need no ports; etcd insists that their names look like HOST:PORT. Version 3.4 cannot
  # be asked for watch progress, and without the interval a watch from "now" times out. That waits
  # for up to two intervals, of 3 s allowed; a shorter one keeps an idle control plane busy.
  daemon etcd etcd --data-dir etcd --unsafe-no-fsync --enable-grpc-gateway=false \
    --listen-peer-urls unix://etcd-peer:0 --listen-client-urls unix://etcd-client:0 \
    --advertise-client-urls unix://etcd-client:0 --experimental-watch-progress-notify-interval 500ms
  await etcd test -S etcd-client:0

  start_api_server

  # Before the garbage collector starts, which otherwise takes up to 30 s to notice a new kind.
  if [[ -n $crds ]]; then
    setup_kubectl apply --server-side -f "$crds" >log/crds.log 2>&1 || give_up crds "installing the CRDs failed"
    await kube-apiserver setup_kubectl wait --for condition=Established crd --all --timeout 5s
  fi

  # An autoscaler's usual period of 15 s would be most of a test's time.
  daemon kube-controller-manager kube-controller-manager --kubeconfig pki/kube-controller-manager.kubeconfig \
    --secure-port 0 --leader-elect=false --controllers "$controllers" --kube-api-qps 500 --kube-api-burst 500 \
    --horizontal-pod-autoscaler-sync-period 2s \
    --root-ca-file pki/ca.crt --service-account-private-key-file pki/api.key --flex-volume-plugin-dir "$dir/flex"
  if [[ $scheduler == true ]]; then
    daemon kube-scheduler kube-scheduler --kubeconfig pki/kube-scheduler.kubeconfig \
      --secure-port 0 --leader-elect=false --kube-api-qps 500 --kube-api-burst 500
  fi
}

# Until the default service account exists, the API server refuses pods.
await_control_plane() { await kube-controller-manager setup_kubectl get --namespace default serviceaccount default; }
