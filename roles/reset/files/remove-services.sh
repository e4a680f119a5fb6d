#!/bin/sh
# Usage: remove-services.sh POD_SUBNET UNIT... Safe to repeat; prints what it removed.
set -eu
pods=$1
shift

# The registry's unit belongs to its package. It is ours only where our login service is.
if [ -e /etc/systemd/system/jobkit-registry-token.service ]; then
  systemctl disable --now --quiet docker-registry
fi
for unit in "$@"; do
  if [ -e "/etc/systemd/system/$unit" ]; then
    case $unit in
      *@.service) ;; # A template cannot be stopped.
      *) systemctl disable --now --quiet "$unit" ;;
    esac
    rm "/etc/systemd/system/$unit"
    echo "removed $unit"
  fi
done
systemctl daemon-reload

rm -rf /usr/local/libexec/jobkit-cni /run/jobkit-isolation
if nft delete table inet jobkit 2>/dev/null; then echo "removed the rules in nftables"; fi

command -v iptables-save >/dev/null || exit 0
if ip link delete cni0 2>/dev/null; then echo "removed cni0"; fi
ip route flush root "$pods"
for tool in iptables ip6tables; do
  rules=$($tool-save 2>/dev/null) || continue
  kept=$(echo "$rules" | grep -v -F -e KUBE- -e JOBKIT- -e " $pods " || true)
  if [ "$kept" != "$rules" ]; then
    echo "$kept" | $tool-restore
    echo "removed the rules in $tool"
  fi
done
