---
- name: Install jobkit-maintenance
  ansible.builtin.import_role:
    name: maintenance
    tasks_from: install

# The tasks that send the key hide their errors, and this one shows them.
- name: Check that the key's file can be read
  ansible.builtin.assert:
    that: __restore_input | length > 0
    quiet: true

- name: Find and check the backup
  ansible.builtin.import_role:
    name: maintenance
    tasks_from: run
  vars:
    __maintenance_command: "{{ ['restore', 'choose', restore_backup] + __maintenance_serving }}"
    __maintenance_input: "{{ __restore_input }}"
    __maintenance_quiet: true

- name: Remember which backup that is
  ansible.builtin.set_fact:
    __restore_name: "{{ (__maintenance_result.stdout | from_json).message }}"

- name: Look for a control plane
  ansible.builtin.command: ls -d /etc/kubernetes/pki/ca.key /var/lib/etcd/member
  register: __restore_existing
  changed_when: false
  failed_when: false

- name: Replace the control plane that is there
  ansible.builtin.include_tasks: replace.yml
  when: __restore_existing.stdout | length > 0

- name: Install the registry, which will own its files
  ansible.builtin.import_role:
    name: registry
    tasks_from: install

- name: Restore the keys, the accounts and the images
  ansible.builtin.import_role:
    name: maintenance
    tasks_from: run
  vars:
    __maintenance_command: [restore, files, "{{ __restore_name }}"]
    __maintenance_input: "{{ __restore_input }}"
