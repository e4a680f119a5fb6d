apiVersion: v2
name: jobkit-gateway
description: Traefik, as the one TLS entrance for served models
version: 0.2.0
kubeVersion: ">=1.30.0-0"
