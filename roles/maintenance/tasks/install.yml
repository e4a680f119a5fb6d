---
- name: Read the registry's settings
  ansible.builtin.import_role:
    name: registry
    tasks_from: settings

- name: Install age
  bundled_packages:
    names: [age]
    repository: "{{ __cluster_package_repository }}"

- name: Install jobkit-maintenance
  timed_program:
    program: "{{ __maintenance_program }}"
    files: "{{ lookup('ansible.builtin.template', 'files.json.j2') | from_json }}"
    schedules: "{{ __maintenance_timers | default({}) }}"
  register: __maintenance_installed
