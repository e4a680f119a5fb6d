"""Moves code, packages, weights, images, files, logs and connections between the user's machine and the cluster."""
