---
- name: Copy the backups
  ansible.builtin.command:
    argv: ["{{ __maintenance_program }}", --json, copy-backups]
  register: __maintenance_copied
  changed_when: __maintenance_copied.rc == 0 and (__maintenance_copied.stdout | from_json).changed
  failed_when: false

# A worker that is down or full must not fail the whole run.
- name: Say why a copy is missing
  ansible.builtin.debug:
    msg: "{{ __maintenance_copied.stderr }} The copy is tried again every hour."
  when: __maintenance_copied.rc != 0
