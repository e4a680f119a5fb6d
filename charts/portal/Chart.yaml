apiVersion: v2
name: jobkit-portal
description: The web portal, and the program that sets up the users who come through it
version: 0.2.0
kubeVersion: ">=1.30.0-0"
