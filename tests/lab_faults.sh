#!/usr/bin/env bash
# Gives this host of the lab a fault, and then runs a command: lab_faults.sh FAULT COMMAND...
set -euo pipefail
((LAB_HOSTS > 0)) # Never outside the lab.
PATH+=:/usr/sbin:/sbin

# The hosts share /etc/hosts, but each has mounts of its own.
resolve_own_name_to() {
  sed "s/.* $(hostname)\$/$1 $(hostname)/" /etc/hosts >/dev/shm/hosts
  mount --bind /dev/shm/hosts /etc/hosts
}

add_island() {
  ip link add name "$1" type veth peer name "end-$1"
  ip address add "$2" dev "$1"
  ip link set dev "end-$1" addrgenmode none up
  ip link set dev "$1" up
}

allow_only() {
  nft -f - <<END
table inet filter {
  chain input {
    type filter hook input priority 0; policy drop;
    iif lo accept
    ct state established accept
    $1
  }
}
END
}

shape() { tc qdisc replace dev "$1" root tbf rate "$2" burst 256kb latency 25ms; }

case $1 in
  none) ;;
  unused-docker) add_island docker0 172.17.0.1/16 ;;
  docker) add_island docker0 172.17.0.1/16 && resolve_own_name_to 172.17.0.1 ;;
  named-docker) add_island docker0 "172.17.$LAB_HOST.1/24" && export GLOO_SOCKET_IFNAME=docker0 ;;
  compose-bridge) add_island br-4f1c "172.2$LAB_HOST.0.1/16" ;;
  loopback-name) resolve_own_name_to 127.0.1.1 ;;
  one-loopback-name) ((LAB_HOST == 0)) || resolve_own_name_to 127.0.1.1 ;;
  one-low-island) ((LAB_HOST == 0)) || { add_island docker0 10.1.0.1/16 && resolve_own_name_to 10.1.0.1; } ;;
  renamed-cards)
    resolve_own_name_to 127.0.1.1
    ip link set dev eth0 down
    ip link set dev eth0 name "eno$LAB_HOST" up
    ;;
  no-such-interface) export GLOO_SOCKET_IFNAME=eth7 NCCL_SOCKET_IFNAME=eth7 ;;
  firewall) allow_only "tcp dport $PET_MASTER_PORT accept" ;;
  firewall-on-host-1) ((LAB_HOST != 1)) || allow_only "" ;;
  rejecting-firewall) allow_only "tcp dport $PET_MASTER_PORT accept; reject with icmpx admin-prohibited" ;;
  closed-firewall) allow_only "" ;;
  slow-host-2) ((LAB_HOST != 2)) || shape eth0 100mbit ;;
  faster-card)
    ip link add link eth0 name eth1 type macvlan mode bridge
    ip address add "10.78.0.$((LAB_HOST + 1))/24" dev eth1
    ip link set dev eth1 up
    tc qdisc replace dev eth0 root handle 1: htb
    tc class add dev eth0 parent 1: classid 1:1 htb rate 100mbit
    tc filter add dev eth0 parent 1: u32 match ip dst 10.77.0.0/24 classid 1:1
    ;;
  jumbo-frames) ip link set dev eth0 mtu 9000 gso_max_segs 1 ;;
  smaller-mtu) ((LAB_HOST == 0)) || ip link set dev eth0 mtu 1400 ;;
  small-shm) mount -t tmpfs -o size=64m shm /dev/shm ;;
  host-1-missing) ((LAB_HOST != 1)) || exit 0 ;;
  *) echo "no such fault: $1" >&2 && exit 2 ;;
esac
exec "${@:2}"
