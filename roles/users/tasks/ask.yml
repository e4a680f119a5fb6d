---
# This comes last, so that one open question holds up nobody else's access or its withdrawal.
- name: Ask who has a former user's name
  ansible.builtin.fail:
    msg: "{{ __users_question }}"
  when: __users_unanswered | length > 0 and not __users_undecided_may_wait | default(false)

- name: Say who must wait for an answer
  ansible.builtin.debug:
    msg: "Warning: {{ __users_question }}"
  when: __users_unanswered | length > 0
