---
# Where the control host keeps backups. It should be a mount from another machine.
maintenance_backup_dir: >-
  {{ '/var/backups/jobkit' if cluster_existing_storage_class else cluster_shared_mount | normpath ~ '/jobkit-backups' }}
# When to back up, as a systemd calendar event. Empty turns it off.
maintenance_backup_schedule: "03:00"
# How many backups are kept.
maintenance_backups_kept: 14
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
