---
# Compressing the bundle on its way is five times slower than a local network.
mitogen_ssh_compression: false
