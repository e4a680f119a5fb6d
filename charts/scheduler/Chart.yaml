apiVersion: v2
name: jobkit-scheduler
description: The TrainingJob resource and its scheduler
version: 0.2.0
kubeVersion: ">=1.30.0-0"
