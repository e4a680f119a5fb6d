---
__users_names: "{{ cluster_users | map(attribute='name') }}"
