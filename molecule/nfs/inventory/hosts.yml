---
all:
  vars:
    ansible_ssh_common_args: "-F {{ (inventory_dir ~ '/../../../.lab-vms/nfs/ssh_config') | realpath | quote }}"
    ansible_ssh_args: -o ControlMaster=no
    ansible_become: false
    ansible_timeout: 120
    mitogen_ssh_compression: false
    kubernetes_control_forward_dns: false
    preflight_free_gib: 1
    preflight_wait_for_first_boot: true
storage:
  hosts:
    nas: {cluster_address: 10.214.0.2, nfs_server_device: /dev/vdb}
control:
  hosts:
    node: {cluster_address: 10.214.0.3}
workers:
  hosts:
    node:
