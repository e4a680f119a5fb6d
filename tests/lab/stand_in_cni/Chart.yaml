apiVersion: v2
name: stand-in-cni
description: Installs itself as a CNI does, and hands out addresses from .200 up
version: 0.1.0
