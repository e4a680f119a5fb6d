---
# The least free space under /var/lib.
preflight_free_gib: 20
# How far a host's clock may be from that of the machine that runs Ansible.
preflight_clock_skew_seconds: 30
# For hosts that a cloud has just made, wait until SSH answers and cloud-init has finished.
preflight_wait_for_first_boot: false
