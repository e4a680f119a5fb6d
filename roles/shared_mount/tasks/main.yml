---
- name: Prepare the shared mount
  when: not cluster_existing_storage_class
  block:
    # Volumes are open to every uid, so this folder is what keeps the hosts' own users out.
    - name: Make the folder for volumes
      ansible.builtin.file:
        path: "{{ __cluster_volumes_dir }}"
        state: directory
        mode: "0700"
      when: inventory_hostname == __cluster_control_host

    - name: Look for that folder from every host
      ansible.builtin.wait_for:
        path: "{{ __cluster_volumes_dir }}"
        timeout: "{{ shared_mount_wait_seconds }}"
        msg: >-
          {{ inventory_hostname }} does not see {{ __cluster_volumes_dir }}, which {{ __cluster_control_host }} made.
          Mount the same file system at {{ cluster_shared_mount }} on every host.
