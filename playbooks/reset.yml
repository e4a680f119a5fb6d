---
# Takes the cluster off its hosts. Users' files and images, and the backups, stay.
- name: Ask first
  hosts: control:workers
  any_errors_fatal: true
  tasks:
    - name: Ask first
      ansible.builtin.import_role:
        name: reset
        tasks_from: confirm
      when: not ansible_check_mode

- name: Make a last backup
  hosts: control
  become: true
  tasks:
    - name: Back up if the cluster still can
      block:
        - name: Back up
          ansible.builtin.import_role:
            name: maintenance
            tasks_from: backup
      rescue:
        - name: Look for keys that would be lost
          ansible.builtin.stat:
            path: /etc/kubernetes/pki/ca.key
            get_checksum: false
          register: __keys

        - name: Stop, since nothing could undo this reset
          ansible.builtin.fail:
            msg: >-
              Nothing was changed, because the last backup failed: {{ ansible_failed_result.msg }}
              Mend that, or pass `-e reset_without_backup=true`.
          when: __keys.stat.exists and not reset_without_backup | default(false) | bool

        - name: Go on without a backup
          ansible.builtin.debug:
            msg: "No last backup was made: {{ ansible_failed_result.msg }}"

- name: Reset the hosts
  hosts: control:workers
  become: true
  roles: [reset]
