# Managed by Ansible: role pod_network. Safe to repeat; prints what it had to change.
set -eu
pods={{ cluster_pod_subnet }}

setting() { [ "$(cat "/proc/sys/net/$1")" = 1 ] || { echo 1 >"/proc/sys/net/$1"; echo "set $1"; }; }
rule() { tool=$1 table=$2; shift 2; $tool -w -t "$table" -C "$@" 2>/dev/null || { $tool -w -t "$table" -A "$@"; echo "added $*"; }; }

# A file server trusts a host's address, and pods go out under it. These rules are in the mangle table, which comes
# before whatever Docker, kube-proxy or a network plugin accepts in the filter table.
closed="-N JOBKIT-CLOSED
-A JOBKIT-CLOSED -m conntrack --ctdir REPLY -j RETURN
{%- for port, protocol in pod_network_closed_ports | map('int') | product(['tcp', 'udp']) %}

-A JOBKIT-CLOSED -p {{ protocol }} -m {{ protocol }} --dport {{ port }} -j DROP
{%- endfor %}"
close_ports() {
  [ "$($1 -w -t mangle -S JOBKIT-CLOSED 2>/dev/null)" != "$closed" ] || return 0
  # In one step, so that the ports are never open in between.
  printf '*mangle\n:JOBKIT-CLOSED - [0:0]\n%s\nCOMMIT\n' "$(echo "$closed" | sed 1d)" | "$1-restore" -w --noflush
  echo "closed the ports in $1"
}
close_ports iptables
# By the bridge too, in case a pod forges its address.
for origin in "-s $pods" "-i cni0"; do
  rule iptables mangle INPUT $origin -j JOBKIT-CLOSED
  rule iptables mangle FORWARD $origin ! -d $pods -j JOBKIT-CLOSED
done
# Pods and their host have link-local addresses on the bridge.
if [ -d /proc/sys/net/ipv6 ]; then
  close_ports ip6tables
  rule ip6tables mangle INPUT -i cni0 -j JOBKIT-CLOSED
fi

[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
setting bridge/bridge-nf-call-iptables
{% if __pod_network_built_in %}
[ ! -d /proc/sys/net/ipv6 ] || setting bridge/bridge-nf-call-ip6tables
{{ __pod_network_plugin }} {{ __pod_network_isolation_file }}
{% else %}
if nft delete table inet jobkit 2>/dev/null; then echo "left it to the network plugin to keep users apart"; fi
{% endif %}
setting ipv4/ip_forward
# Docker sets the FORWARD policy to DROP.
rule iptables filter FORWARD -s $pods -j ACCEPT
rule iptables filter FORWARD -d $pods -j ACCEPT
{% if __pod_network_built_in %}

rule iptables nat POSTROUTING -s $pods ! -d $pods -j MASQUERADE
routes=$(ip route)
route() { case "$routes" in *"$1 via $2 "*) ;; *) ip route replace "$1" via "$2"; echo "routed $1" ;; esac; }
{% for name, route in __pod_network_routes | dictsort if name != inventory_hostname %}
route {{ route.subnet }} {{ route.address }}
{% endfor %}
# containerd overlooks a description that is moved into its folder, but rereads the folder after a removal.
[ "${1:-}" != --reread ] || { touch /etc/cni/net.d/.reread && rm /etc/cni/net.d/.reread; }
{% endif %}
