---
__portal_inventory:
  ldap: "{{ portal_ldap }}"
  oidc: "{{ portal_oidc }}"
  grouplist_file: "{{ users_grouplist_file | default('') }}"
  inventory_dir: "{{ inventory_dir | default('.') }}"
# This is no fact, so that the passwords in it are never printed.
__portal_plan: "{{ __portal_inventory | to_json | directories_plan }}"
