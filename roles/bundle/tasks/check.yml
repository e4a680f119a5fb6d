---
# An upgrade sets __bundle_replaces_containerd for a host on which it will do that.
- name: Ask containerd for its version
  ansible.builtin.command: containerd --version
  register: __bundle_containerd
  changed_when: false
  failed_when: false
  check_mode: false
  when: inventory_hostname in __cluster_nodes

- name: Refuse a bundle that the roles or this host cannot use
  ansible.builtin.fail:
    msg: "{{ __bundle_obstacle }} Nothing was changed."
  vars:
    __bundle_obstacle: >-
      {{ __cluster_bundle | bundle_obstacle
         or __bundle_containerd is not skipped
            and __cluster_bundle | host_obstacle(bundle_release, __bundle_containerd.stdout | default(''),
                                                 __bundle_replaces_containerd | default(false))
         or '' }}
  when: __bundle_obstacle | length > 0
  any_errors_fatal: true
