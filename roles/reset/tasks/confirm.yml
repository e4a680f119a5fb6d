---
- name: Ask before resetting # noqa: run-once[task]
  ansible.builtin.pause:
    prompt: >-
      This takes the cluster off {{ ansible_play_hosts_all | join(', ') }}, and kills the jobs there.
      Users' files and images and the backups stay. Type "reset" to go on
  register: __reset_answer
  run_once: true
  when: not reset_confirmed | bool

- name: Stop without an answer # noqa: run-once[task]
  ansible.builtin.fail:
    msg: Nothing was changed. Type "reset" when asked, or pass `-e reset_confirmed=true`.
  run_once: true
  when: not reset_confirmed | bool and __reset_answer.user_input | default('') | trim != 'reset'
