---
- name: Check the inventory and every host
  hosts: all
  become: true
  any_errors_fatal: true
  roles:
    - {role: preflight, tags: [always, preflight]}
  tasks:
    - name: Check the virtual clusters
      ansible.builtin.import_role: {name: scheduler, tasks_from: check}
      tags: [always, preflight]

    - name: Check users, groups and volumes
      ansible.builtin.import_role: {name: users, tasks_from: check}
      tags: [always, preflight]

    - name: Check the settings for signing in
      ansible.builtin.import_role: {name: portal, tasks_from: check}
      tags: [always, preflight]

    - name: Leave out a worker that does not answer
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} does not answer, so it is left as it is: {{ __preflight_host.error }}"
      when: __preflight_host.left_out
      any_errors_fatal: false
      tags: [always, preflight]
