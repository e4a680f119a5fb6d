---
# Compressing the bundle on its way is slower than a local network.
mitogen_ssh_compression: false
# Every host waits for one that has gone silent, by default for five minutes.
mitogen_ssh_keepalive_interval: 5
mitogen_ssh_keepalive_count: 6
