---
- name: Report every problem with signing in # noqa: run-once[task]
  ansible.builtin.fail:
    msg: |-
      The settings for signing in have {{ __portal_plan.problems | length }} problem(s). See docs/signing-in.md.
      {% for problem in __portal_plan.problems %}
        - {{ problem }}
      {% endfor %}
  when: cluster_portal | bool and __portal_plan.problems | length > 0
  run_once: true
