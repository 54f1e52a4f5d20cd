# shellcheck shell=bash disable=SC2154 # the sourcing script sets $dir and its settings
# The real node: containerd, the kubelet, kube-proxy and CoreDNS, sealed in their own namespaces.

pod_cidr=10.88.0.0/16
pause_image=localhost/pause:rayfleet

# Prints why a node cannot run here, or nothing.
node_obstacle() {
  local parent
  if ((EUID != 0)); then
    echo "a node needs root"
  elif ! unshare --net --mount --pid --cgroup --uts --ipc --fork --mount-proc true 2>/dev/null; then
    echo "a node needs to create namespaces, which is not allowed here"
  elif ! unshare --net ip link add probe type bridge 2>/dev/null && have ip; then
    echo "a node needs a network bridge, which cannot be created here"
  elif ! have apt-get && [[ -n $(missing_node_packages) ]]; then
    echo "a node needs the equivalents of these Debian packages: $(missing_node_packages | xargs)"
  else
    parent=$(parent_cgroups | tail -n 1)
    if [[ ! -w $parent ]]; then
      echo "a node needs to create cgroups, and /sys/fs/cgroup is read-only"
    elif cgroup_v2 && ! grep -qw memory "$parent/cgroup.subtree_control"; then
      echo "a node needs the memory controller, which $parent does not hand down"
    fi
  fi
}

seal_filesystem() {
  local setting path
  mount --make-rprivate /
  mount -t sysfs sysfs /sys
  mount_cgroups
  mount -t tmpfs tmpfs /run
  # The kubelet would change these for the whole machine, so it is shown copies that already suit it.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=${setting%=*}
    [[ -e /proc/sys/$path ]] || continue
    echo "${setting#*=}" >"/run/${path//\//.}"
    mount --bind "/run/${path//\//.}" "/proc/sys/$path"
  done
  # The kubelet and the CNI plugins have paths under these built in.
  for path in /var/lib /var/log; do
    mkdir -p "$dir/node$path"
    mount --bind "$dir/node$path" "$path"
  done
  mount --make-rshared /
}

# Services need a default route. It ends at the pod bridge, so nothing can leave.
seal_network() {
  echo node >/proc/sys/kernel/hostname
  ip link set lo up
  # With an address of its own: a bridge otherwise borrows a pod's, and changes it when that pod goes.
  ip link add cni0 address 02:00:0a:58:00:01 type bridge
  ip address add "$node_ip/16" dev cni0
  ip link set cni0 up
  ip route add default dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  [[ -e /proc/sys/net/bridge ]] || die "Services need the br_netfilter kernel module: modprobe br_netfilter"
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

write_node_config() {
  mkdir -p "$dir/node/cni"
  : >"$dir/node/resolv.conf"
  cat >"$dir/node/cni/pods.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "$pod_cidr"}]], "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
END
  cat >"$dir/node/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # would create /opt/containerd on the host
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause_image"
disable_apparmor = true
restrict_oom_score_adj = true # lowering a score needs CAP_SYS_RESOURCE, which a sandbox may lack
cni = { bin_dir = "$(cni_plugins)", conf_dir = "$dir/node/cni" }
END
  cat >"$dir/node/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: $dir/node/resolv.conf
volumePluginDir: $dir/flex
failSwapOn: false
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true} # carries on where it may not raise a limit
# A full host disk is no reason to evict pods, or to drop images that cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
# Only the node's own network reaches the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
  cat >"$dir/node/Corefile" <<END
.:53 {
  bind $node_ip
  kubernetes cluster.local in-addr.arpa {
    kubeconfig pki/coredns.kubeconfig rayfleet
    pods insecure
    ttl 1
  }
}
END
}

load_pause_image() {
  mkdir -p "$dir/node/pause"
  cp "$(command -v busybox)" "$dir/node/pause/busybox"
  chmod 755 "$dir/node/pause"
  pack_image "$dir/node/pause" "$pause_image" '{"Entrypoint": ["/busybox", "sleep", "2147483647"]}' "$dir/node/pause.tar"
  ctr --namespace k8s.io images import "$dir/node/pause.tar"
}

node_is_ready() {
  # Ready comes a moment before the not-ready taint goes.
  [[ $(setup_kubectl get node node -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]]
}

# Runs as PID 1 of the namespaces, so its end takes every pod, mount and link with it.
run_node() {
  seal_filesystem
  seal_network
  write_node_config
  daemon containerd containerd --config node/containerd.toml
  daemon relay-inner socat UNIX-LISTEN:api.sock,fork,backlog=4096 "TCP:127.0.0.1:$port,nodelay"
  start_control_plane real
  await containerd ctr version
  load_pause_image
  daemon kubelet kubelet --config node/kubelet.yaml --kubeconfig pki/kubelet.kubeconfig --node-ip "$node_ip"
  daemon coredns coredns -conf node/Corefile
  await_control_plane
  await kubelet node_is_ready
  daemon kube-proxy kube-proxy --kubeconfig pki/kube-proxy.kubeconfig --cluster-cidr "$pod_cidr" \
    --conntrack-max-per-core 0 --oom-score-adj 0
  await kube-proxy iptables --table nat --list KUBE-SERVICES --numeric
  check_daemons
  touch "$dir/node/ready"
  wait
}
