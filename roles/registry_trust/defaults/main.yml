---
# Put the registry's name in /etc/hosts. Turn it off if your DNS has the name.
registry_trust_edit_hosts_file: true
