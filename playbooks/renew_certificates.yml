---
- name: Renew the certificates
  hosts: control
  become: true
  tasks:
    - name: Renew the certificates
      ansible.builtin.import_role:
        name: maintenance
        tasks_from: renew

    - name: Hand out the administrator's kubeconfig, which holds one of them
      ansible.builtin.import_role:
        name: kubernetes_control
        tasks_from: kubeconfig
