---
# Gives worker2 to AdaptDL: ansible-playbook -i inventories/lab -i inventories/lab-elastic site.yml
elastic:
  hosts:
    worker2:
