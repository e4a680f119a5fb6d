---
# Make an enforcing SELinux permissive. If not, it gets the labels and switches that the cluster needs.
host_security_selinux_permissive: false
# The firewalld zone in which users reach the control host. If empty, the default zone.
host_security_public_zone: ""
