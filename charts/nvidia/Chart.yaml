apiVersion: v2
name: jobkit-nvidia
description: NVIDIA's device plugin, and the RuntimeClass of its container runtime
version: 0.2.0
kubeVersion: ">=1.30.0-0"
