---
- name: Check the virtual clusters # noqa: run-once[task]
  when: __scheduler_is_divided
  run_once: true
  block:
    - name: Work out the virtual clusters
      ansible.builtin.set_fact:
        __scheduler_plan: "{{ __scheduler_settings | to_json | virtual_clusters_plan(__scheduler_nodes.stdout | default(none)) }}"

    - name: Report every problem with the virtual clusters
      ansible.builtin.fail:
        msg: |-
          The virtual clusters have {{ __scheduler_plan.problems | length }} problem(s). They stay as they were.
          {% for problem in __scheduler_plan.problems %}
            - {{ problem }}
          {% endfor %}
      when: __scheduler_plan.problems | length > 0

- name: Name the virtual clusters for role users # noqa: run-once[task]
  ansible.builtin.set_fact:
    __scheduler_vc_names: "{{ __scheduler_plan.names | default(['default']) }}"
  run_once: true
