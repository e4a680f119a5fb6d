#!/bin/sh
# Edits the control plane's pods once kubeadm has written them. Under emulation they would be killed for being slow,
# or give up their leadership, whenever the host unpacks an image.
until cd /etc/kubernetes/manifests 2>/dev/null && [ -s kube-scheduler.yaml ]; do sleep 1; done
for pod in *.yaml; do
  sed -E 's/--leader-elect=true/--leader-elect=false/; s/failureThreshold: [0-9]+/failureThreshold: 200/
    s/periodSeconds: 1$/periodSeconds: 10/' "$pod" >".$pod" && mv ".$pod" "$pod"
done
