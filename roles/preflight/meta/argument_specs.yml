---
argument_specs:
  main:
    short_description: Report every problem on every host before anything changes
    options:
      preflight_free_gib:
        description: The least free space under /var/lib.
        type: int
      preflight_clock_skew_seconds:
        description: How far a host's clock may be from that of the machine that runs Ansible.
        type: int
      preflight_wait_for_first_boot:
        description: For hosts that a cloud has just made, wait until SSH answers and cloud-init has finished.
        type: bool
