apiVersion: v2
name: jobkit-agent
description: The agent on each node, which reads what tasks and GPUs do
version: 0.2.0
kubeVersion: ">=1.30.0-0"
