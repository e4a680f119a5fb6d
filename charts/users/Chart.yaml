apiVersion: v2
name: jobkit-users
description: A namespace, volumes, a file service, grants and credentials for each user
version: 0.2.0
kubeVersion: ">=1.30.0-0"
