#!/bin/sh
# Edits the control plane's pods once kubeadm has written them. Under emulation they would be killed for being slow,
# give up their leadership, or give up on etcd, whenever the host unpacks an image. They also collect garbage less often.
until cd /etc/kubernetes/manifests 2>/dev/null && [ -s kube-scheduler.yaml ]; do sleep 1; done
for pod in $(grep -L GOGC ./*.yaml); do
  sed -E 's/--leader-elect=true/--leader-elect=false/; s/failureThreshold: [0-9]+/failureThreshold: 200/
    s/periodSeconds: 10?$/periodSeconds: 30/
    s/^    - etcd$/&\n    - --heartbeat-interval=2000\n    - --election-timeout=20000/
    s/^    image: .*/&\n    env: [{name: GOGC, value: "400"}]/' "$pod" >.edited && mv .edited "$pod"
done
