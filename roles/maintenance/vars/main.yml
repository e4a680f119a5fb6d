---
__maintenance_program: /usr/local/sbin/jobkit-maintenance
__maintenance_library: /usr/local/lib/jobkit
__maintenance_sources: "{{ query('ansible.builtin.fileglob', lookup('package_dir', 'jobkit_ops.maintenance') ~ '/*.py') }}"
__maintenance_schedules:
  backup: "{{ maintenance_backup_schedule }}"
  renew-certificates: "{{ maintenance_renew_schedule }}"
  clean-registry: "{{ maintenance_clean_schedule }}"
