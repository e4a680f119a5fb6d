---
- name: Check the types of the shared settings
  ansible.builtin.import_role:
    name: cluster
    tasks_from: check

# Apart from the survey, so that the time taken to connect is not mistaken for a wrong clock.
- name: Connect to the host
  ansible.builtin.ping:
  register: __preflight_connection
  ignore_unreachable: true
  failed_when: false

- name: Examine the host
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"
    now: "{{ now().timestamp() }}"
  register: __preflight_survey
  when: __preflight_connection.ping is defined
  failed_when: false

- name: Collect what the report needs
  ansible.builtin.set_fact:
    __preflight_host:
      survey: "{{ __preflight_survey.survey | default(none) }}"
      error: "{{ __preflight_connection.msg | default(__preflight_survey.msg) | default('') }}"
      address: "{{ cluster_address }}"
      edits_hosts_file: "{{ kubernetes_node_edit_hosts_file | default(true) | bool }}"
      free_gib: "{{ preflight_free_gib | int }}"
      swap_allowed: "{{ preflight_swap_allowed | bool }}"
      clock_skew_seconds: "{{ preflight_clock_skew_seconds | int }}"

- name: Report every problem # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __preflight_report }}"
  when: __preflight_report | length > 0
  run_once: true
