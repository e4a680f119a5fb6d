---
# All that differs from the example inventory.

# The machines are reached through ports on 127.0.0.1, and have no nameserver.
vms_dir: "{{ inventory_dir | dirname }}"
ansible_ssh_common_args: "-F {{ (vms_dir ~ '/ssh_config') | quote }}"
cluster_public_address: 127.0.0.1
cluster_public_api_port: "{{ (lookup('ansible.builtin.file', vms_dir ~ '/ports.json') | from_json)['head:6443'] }}"
kubernetes_control_forward_dns: false

# Emulation is slow.
ansible_timeout: 120
scheduler_leader_seconds: 90
mitogen_ssh_compression: false

# A machine's clock goes by its work, and so falls behind.
preflight_clock_skew_seconds: 86400

# The tests need two users, and quotas.
users_default_quota: 300Mi
cluster_users:
  - {name: trainer, quota: 0}
  - {name: hoarder, quota: 400Mi}
users_volumes:
  - {name: datasets, quota: 100Mi}
users_groups:
  - {name: default, volumes: [datasets]}
