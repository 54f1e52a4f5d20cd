# shellcheck shell=bash
# What the scripts need installed.

conda_packages() {
  printf '%s\n' kubernetes-{server,node,client}=1.34 etcd=3.4 coredns openssl shellcheck
  printf '%s\n' kubernetes-helm=4.2 prometheus curl actionlint
  # The version of the language that Argo CD's interpreter implements.
  printf '%s\n' lua=5.1
  # The images' Python, so that pip picks their wheels.
  printf '%s\n' python=3.11 pip
  if [[ -n $(sources -name '*.py') ]]; then printf '%s\n' ruff mypy; fi
}

# run_conda create|install PREFIX PACKAGE...
run_conda() {
  "$(conda_installer)" "$1" --yes --quiet --prefix "$2" --override-channels --channel conda-forge "${@:3}"
}

conda_installer() { type -P micromamba mamba conda | sed -n 1p || true; }

cni_plugins() {
  local folder
  for folder in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ -x $folder/bridge ]] && echo "$folder" && return
  done
}

# Judged by program, not by package: installing Debian's containerd would remove Docker's.
missing_node_packages() {
  local pair
  for pair in containerd:containerd runc:runc ip:iproute2 iptables:iptables conntrack:conntrack \
    socat:socat debootstrap:debootstrap; do
    have "${pair%:*}" || echo "${pair#*:}"
  done
  [[ ${buildah:-} != true ]] || have buildah || echo buildah
  cni_plugins >/dev/null || echo containernetworking-plugins
  # The pause image holds busybox and no libraries.
  if ! have busybox || ldd "$(command -v busybox)" &>/dev/null; then echo busybox-static; fi
}
