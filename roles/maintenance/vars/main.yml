---
__maintenance_program: /usr/local/sbin/jobkit-maintenance
__maintenance_library: /usr/local/lib/jobkit
__maintenance_sources: "{{ query('ansible.builtin.fileglob', lookup('package_dir', 'jobkit_ops.maintenance') ~ '/*.py') }}"
__maintenance_schedules:
  backup: "{{ maintenance_backup_schedule }}"
  renew-certificates: "{{ maintenance_renew_schedule }}"
  clean-registry: "{{ maintenance_clean_schedule }}"
  copy-backups: hourly
__maintenance_settings_dir: /etc/jobkit/backups
__maintenance_is_control: "{{ inventory_hostname == __cluster_control_host }}"
__maintenance_control: "{{ hostvars[__cluster_control_host] }}"
# This holds what module backup_copy has said of each host in this run.
__maintenance_copies: >-
  {{ dict(groups.all | zip(groups.all | map('extract', hostvars) | map(attribute='__maintenance_copy', default={})))
     | dict2items | selectattr('value.host_key', 'defined') | items2dict }}
__maintenance_serving: "{{ __maintenance_copies | dict2items | selectattr('value.host_key') | map(attribute='key') }}"
# A new control host has no public key yet, and the backups that outlived the old one must not be orphaned.
__maintenance_latest_key: >-
  {{ ([__maintenance_source] + __maintenance_copies.values() | list) | map(attribute='public_keys') | combine
     | dictsort | map('last') | list | last | default('') }}
