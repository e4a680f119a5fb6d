# Managed by Ansible: role pod_network. Safe to repeat; prints what it had to change.
set -eu
pods={{ cluster_pod_subnet }}

setting() { [ "$(cat "/proc/sys/net/$1")" = 1 ] || { echo 1 >"/proc/sys/net/$1"; echo "set $1"; }; }
rule() { table=$1; shift; iptables -w -t "$table" -C "$@" 2>/dev/null || { iptables -w -t "$table" -A "$@"; echo "added $*"; }; }
routes=$(ip route)
route() { case "$routes" in *"$1 via $2 "*) ;; *) ip route replace "$1" via "$2"; echo "routed $1" ;; esac; }

[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
setting bridge/bridge-nf-call-iptables
setting ipv4/ip_forward
# Docker sets the FORWARD policy to DROP.
rule filter FORWARD -s $pods -j ACCEPT
rule filter FORWARD -d $pods -j ACCEPT
rule nat POSTROUTING -s $pods ! -d $pods -j MASQUERADE
{% for name, route in __pod_network_routes | dictsort if name != inventory_hostname %}
route {{ route.subnet }} {{ route.address }}
{% endfor %}
# containerd overlooks a description that is moved into its folder, but rereads the folder after a removal.
[ "${1:-}" != --reread ] || { touch /etc/cni/net.d/.reread && rm /etc/cni/net.d/.reread; }
