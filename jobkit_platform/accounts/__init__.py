"""Sets up, changes and removes the users who have an Account, between runs of the playbook."""
