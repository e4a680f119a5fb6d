"""Who may use what: the inventory's users, groups and volumes, checked and turned into grants."""
