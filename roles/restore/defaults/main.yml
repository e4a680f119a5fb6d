---
# The backup's name, or latest.
restore_backup: latest
# Replace a control plane that is still there, without asking.
restore_confirmed: false
