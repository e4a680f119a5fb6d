---
- name: Find users' folders
  ansible.builtin.command: "{{ __cluster_kubectl }} get persistentvolumes --output json"
  register: __users_persistent_volumes
  changed_when: false
  check_mode: false

- name: Limit what each user and each shared volume may hold
  folder_quotas:
    parent: "{{ __users_served_dir }}"
    limits: "{{ __users_persistent_volumes.stdout | folder_limits(__users_plan, __cluster_volumes_dir) }}"
  delegate_to: "{{ __cluster_storage_host }}"

- name: Give the default quota to users who are added between runs
  delegate_to: "{{ __cluster_storage_host }}"
  block:
    - name: Write the program and its units
      ansible.builtin.template:
        src: "{{ item.key }}"
        dest: "{{ item.value }}/"
        mode: "0644"
      loop: "{{ __users_quota_files | dict2items }}"
      register: __users_quota_units

    - name: Watch for new users' folders
      ansible.builtin.systemd_service:
        name: jobkit-default-quota.path
        state: "{{ 'restarted' if __users_quota_units is changed else 'started' }}"
        enabled: true
        daemon_reload: "{{ __users_quota_units is changed }}"
      when: not ansible_check_mode
