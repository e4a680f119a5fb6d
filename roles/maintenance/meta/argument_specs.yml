---
argument_specs:
  main:
    short_description: Schedule backups, certificate renewal and the registry's clean-up on the control host
    options:
      maintenance_backup_dir:
        description: Where the control host keeps backups.
        type: path
      maintenance_backup_schedule:
        description: When to back up, as a systemd calendar event. Empty turns it off.
        type: str
      maintenance_backups_kept:
        description: How many backups are kept.
        type: int
      maintenance_backup_key_file:
        description: The key to the backups, on the machine that runs Ansible. The first run makes it.
        type: path
      maintenance_new_backup_key:
        description: Encrypt to another key from now on, and make one if the file is missing. Earlier backups need the old one.
        type: bool
      maintenance_copy_hosts:
        description: The hosts that each keep a copy of the backups. By default the first other worker, or else the storage host.
        type: list
        elements: str
      maintenance_copy_dir:
        description: Where such a host keeps its copy.
        type: path
      maintenance_copy_port:
        description: The port on which it takes the copy from the control host.
        type: int
      maintenance_renew_schedule:
        description: When to look for certificates that expire soon. Empty turns it off.
        type: str
      maintenance_renew_days:
        description: Certificates are renewed when they have fewer days left than this.
        type: int
      maintenance_renew_all:
        description: Have renew_certificates.yml renew every certificate, whether due or not.
        type: bool
      maintenance_clean_schedule:
        description: When to clean the registry, which stops it for a moment. Empty turns it off.
        type: str
      maintenance_clean_keep_days:
        description: The clean-up keeps every image that was pushed in this many days.
        type: int
      maintenance_clean_named_too:
        description: Have clean_registry.yml also remove unused images with a tag that a person chose.
        type: bool
