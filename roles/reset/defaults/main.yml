---
# Reset without asking.
reset_confirmed: false
# Have reset.yml go on when its last backup fails.
reset_without_backup: false
