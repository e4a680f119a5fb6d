apiVersion: v2
name: jobkit-storage
description: A ReadWriteMany StorageClass of folders on the hosts' shared mount
version: 0.2.0
kubeVersion: ">=1.30.0-0"
