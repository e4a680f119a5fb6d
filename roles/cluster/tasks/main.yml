---
- name: Leave out a host that is not installed yet, in check mode
  ansible.builtin.meta: end_host
  when: ansible_check_mode and __preflight_host is defined and not __preflight_host.installed
  tags: [always]

# This comes before every role, so it is not weighed anew for each host. Its failure still stops them all.
- name: Stop without the control host or the storage host # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __cluster_lost_hosts | join(' and ') }} failed, and the other hosts depend on it."
  vars:
    __cluster_lost_hosts: >-
      {{ [__cluster_control_host, __cluster_storage_host] | intersect(ansible_play_hosts_all) | difference(ansible_play_hosts) }}
  run_once: true
  when: ansible_play_hosts != ansible_play_hosts_all and not ansible_check_mode and __cluster_lost_hosts | length > 0
  tags: [always]
