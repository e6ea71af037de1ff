# Runs a program in namespaces and a control group of its own, where a kubelet cannot change the host.
# The outer half makes the control group and removes it; the inner half is process 1 inside.
set -eu
group=weir-e2e-$$

hierarchies() {
  awk '$3 == "cgroup" || $3 == "cgroup2" {print $2, $3, $4}' /proc/self/mounts
}

if [ "$1" = outer ]; then
  shift
  HIERARCHIES=$(hierarchies)
  export HIERARCHIES
  tidy() {
    echo "$HIERARCHIES" | while read -r place _; do
      find "$place/$group" -depth -type d -exec rmdir {} + 2>/dev/null || true
    done
  }
  trap tidy EXIT
  trap 'exit 130' INT TERM
  (
    self=$(exec sh -c 'echo $PPID')
    echo "$HIERARCHIES" | while read -r place type _; do
      mkdir "$place/$group"
      if [ "$type" = cgroup ] && [ -e "$place/cpuset.cpus" ]; then
        cat "$place/cpuset.cpus" >"$place/$group/cpuset.cpus"
        cat "$place/cpuset.mems" >"$place/$group/cpuset.mems"
      fi
      echo "$self" >"$place/$group/cgroup.procs"
    done
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      sh -c "$SCRIPT" sh inner "$@"
  )
  exit
fi
shift

hostname node
for private in /run /var/lib /var/log /sys/fs/cgroup; do
  mount -t tmpfs tmpfs "$private"
done
echo "$HIERARCHIES" | while read -r place type options; do
  mkdir -p "$place"
  if [ "$type" = cgroup ]; then mount -t cgroup -o "$options" cgroup "$place"; else mount -t cgroup2 cgroup2 "$place"; fi
done
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  # In version 2, a group that hands controllers on may hold no process itself.
  mkdir /sys/fs/cgroup/init
  echo 1 >/sys/fs/cgroup/init/cgroup.procs
  sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi
mount --make-rshared /

# The kubelet sets these for the whole machine unless they have these values. It gets private files.
for host_wide in vm kernel; do
  mount --bind -o ro "/proc/sys/$host_wide" "/proc/sys/$host_wide"
done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp /run/sysctl.XXXXXX)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done

ip link set lo up
# With no address of its own, a bridge takes a Pod's, and changes it when that Pod goes.
ip link add "$BRIDGE" address 02:00:00:00:00:01 type bridge
ip address add "$NODE_ADDRESS/24" dev "$BRIDGE"
ip link set "$BRIDGE" up
ip address add "$API_ADDRESS/32" dev lo

# This shell stays as process 1, to reap the containers' processes.
"$@"
exit
