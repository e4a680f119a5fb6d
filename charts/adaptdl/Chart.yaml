apiVersion: v2
name: jobkit-adaptdl
description: AdaptDL's scheduler, for the elastic nodes
version: 0.2.0
appVersion: 0.2.11
kubeVersion: ">=1.16.0-0"
