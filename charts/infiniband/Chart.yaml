apiVersion: v2
name: jobkit-infiniband
description: The device plugin that gives gangs their hosts' InfiniBand devices
version: 0.2.0
kubeVersion: ">=1.30.0-0"
