# shellcheck shell=bash disable=SC2154 # the sourcing script sets $dir and its settings
# The node lives in cgroups of its own, listed in $dir/cgroups, so that all that the kubelet makes
# can be removed and nothing else is touched.

cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# The cgroups to make ours under: the caller's, so that the node stays within the caller's limits.
parent_cgroups() {
  local id controllers path top parent
  while IFS=: read -r id controllers path; do
    if cgroup_v2; then
      [[ $id == 0 ]] || continue
      # In version 2 a cgroup with processes hands no controllers down; take the nearest that does.
      parent=/sys/fs/cgroup${path%/}
      until [[ $parent == /sys/fs/cgroup ]] || grep -qs 'cpuset.*cpu .*memory.*pids' "$parent/cgroup.subtree_control"; do
        parent=${parent%/*}
      done
      echo "$parent"
    elif [[ $id != 0 ]]; then
      top=/sys/fs/cgroup/${controllers#name=}
      # A container may see its own cgroup as the top of the hierarchy.
      if [[ -d $top$path ]]; then echo "$top${path%/}"; elif [[ -d $top ]]; then echo "$top"; fi
    fi
  done </proc/self/cgroup
}

make_cgroups() {
  local name=rayfleet-$$-$RANDOM parent file
  while read -r parent; do
    echo "$parent/$name" >>"$dir/cgroups"
    mkdir "$parent/$name"
    # A new version 1 cpuset has no CPUs, and refuses processes.
    for file in cpuset.cpus cpuset.mems; do
      if ! cgroup_v2 && [[ -e $parent/$file ]]; then cat "$parent/$file" >"$parent/$name/$file"; fi
    done
  done < <(parent_cgroups)
}

join_cgroups() {
  local group
  while read -r group; do echo $$ >"$group/cgroup.procs"; done <"$dir/cgroups"
}

# Inside the node's cgroup namespace, a fresh mount has our cgroup as its top.
mount_cgroups() {
  local id controllers options controller
  if [[ $(wc -l <"$dir/cgroups") == 1 ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/daemons
    echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
    read -ra controllers </sys/fs/cgroup/cgroup.controllers
    for controller in "${controllers[@]}"; do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r id options _; do
    [[ $id != 0 ]] || continue
    mkdir "/sys/fs/cgroup/${options#name=}"
    mount -t cgroup -o "${options/#name=/none,name=}" cgroup "/sys/fs/cgroup/${options#name=}"
  done </proc/self/cgroup
}

remove_cgroups() {
  local group deadline=$((SECONDS + 30))
  [[ -e $dir/cgroups ]] || return 0
  while read -r group; do
    # A cgroup is busy until the kernel has finished with its last process.
    while [[ -d $group ]] && ! find "$group" -depth -type d -delete 2>/dev/null; do
      ((SECONDS < deadline)) || die "processes remain in $group"
      sleep 0.1
    done
  done <"$dir/cgroups"
}
