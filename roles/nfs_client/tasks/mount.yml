---
- name: Make the mount point
  ansible.builtin.file:
    path: "{{ cluster_shared_mount }}"
    state: directory
    mode: "0755"

# Not from /etc/fstab, where the mount waits for its server without end.
- name: Mount the export
  ansible.builtin.command:
    argv: "{{ ['timeout', '60', 'mount'] + __nfs_client_arguments + [__nfs_client_source, cluster_shared_mount] }}"
  register: __nfs_client_mount
  changed_when: true
  failed_when: false

- name: Say why it could not be mounted
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} cannot mount {{ __nfs_client_source }} ({{ __nfs_client_mount.stderr or 'no answer' }}).
      The server must export it to {{ cluster_address }}, and let port 2049 through.
      {{ 'With --limit, include ' ~ __cluster_storage_host ~ '.' if __cluster_storage_host else '' }}
  when: __nfs_client_mount.rc | default(0) != 0
