"""What travels between the user's machine and the cluster: code, packages, weights, images and copied files."""
