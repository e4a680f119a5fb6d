---
- name: Work out who may use what # noqa: run-once[task]
  ansible.builtin.set_fact:
    __users_plan: "{{ __users_inventory | to_json | users_plan }}"
  run_once: true

- name: Report every problem with users, groups and volumes # noqa: run-once[task]
  ansible.builtin.fail:
    msg: |-
      Users, groups and volumes have {{ __users_plan.problems | length }} problem(s). Nobody's access was changed.
      {% for problem in __users_plan.problems %}
        - {{ problem }}
      {% endfor %}
  when: __users_plan.problems | length > 0
  run_once: true
