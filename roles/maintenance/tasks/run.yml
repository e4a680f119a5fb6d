---
# Takes __maintenance_command, a list of words, and for a restore the secret __maintenance_input.
- name: Run jobkit-maintenance {{ __maintenance_command[0] }}
  ansible.builtin.command:
    argv: "{{ [__maintenance_program, '--json'] + __maintenance_command }}"
    stdin: "{{ __maintenance_input | default(omit) }}"
  no_log: "{{ __maintenance_command[0] == 'restore' }}"
  register: __maintenance_result
  changed_when: __maintenance_result.rc == 0 and (__maintenance_result.stdout | from_json).changed
  failed_when: false
  check_mode: false

- name: Explain the failure
  ansible.builtin.fail:
    msg: "{{ __maintenance_result.stderr or 'jobkit-maintenance is not installed. Run site.yml first.' }}"
  when: __maintenance_result.rc != 0

- name: Report the outcome
  ansible.builtin.debug:
    msg: "{{ (__maintenance_result.stdout | from_json).message }}"
  when: not __maintenance_quiet | default(false)
