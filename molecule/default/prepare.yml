---
- name: Give one host Docker settings of its own, which the install must keep
  hosts: worker1
  tasks:
    - name: Make Docker's folder
      ansible.builtin.file:
        path: /etc/docker
        state: directory
        mode: "0755"

    - name: Write the settings
      ansible.builtin.copy:
        content: '{"labels": ["owner=lab"]}'
        dest: /etc/docker/daemon.json
        mode: "0644"
