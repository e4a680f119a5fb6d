---
__restore_set_aside: >-
  aside=/var/lib/jobkit/replaced-$(date -u +%Y%m%dT%H%M%SZ) && mkdir -m 700 "$aside"
  && cp -a --parents $(ls -d /etc/kubernetes /etc/jobkit 2>/dev/null) "$aside" && echo "$aside"
__restore_input: "{{ lookup('restore_input', maintenance_backup_key_file, cluster_state_dir) }}"
