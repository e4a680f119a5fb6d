---
# Where the control host keeps backups.
maintenance_backup_dir: >-
  {{ '/var/backups/jobkit' if cluster_existing_storage_class else cluster_shared_mount | normpath ~ '/jobkit-backups' }}
# When to back up, as a systemd calendar event. Empty turns it off.
maintenance_backup_schedule: "03:00"
# How many backups are kept.
maintenance_backups_kept: 14
# The key to the backups, on the machine that runs Ansible. The first run makes it.
maintenance_backup_key_file: "{{ cluster_state_dir }}/backup.key"
# Encrypt to another key from now on, and make one if the file is missing. Earlier backups need the old one.
maintenance_new_backup_key: false
# The hosts that each keep a copy of the backups. By default the first other worker, or else the storage host.
maintenance_copy_hosts: >-
  {{ ((groups[cluster_worker_group] | default([]) + groups[cluster_storage_group] | default([]))
      | reject('==', __cluster_control_host) | list)[:1] }}
# Where such a host keeps its copy.
maintenance_copy_dir: /var/lib/jobkit-backups
# The port on which it takes the copy from the control host.
maintenance_copy_port: 5002
# When to look for certificates that expire soon. Empty turns it off.
maintenance_renew_schedule: "04:00"
# Certificates are renewed when they have fewer days left than this.
maintenance_renew_days: 90
# Have renew_certificates.yml renew every certificate, whether due or not.
maintenance_renew_all: false
# When to clean the registry, which stops it for a moment. Empty turns it off.
maintenance_clean_schedule: ""
# The clean-up keeps every image that was pushed in this many days.
maintenance_clean_keep_days: 30
# Have clean_registry.yml also remove unused images with a tag that a person chose.
maintenance_clean_named_too: false
