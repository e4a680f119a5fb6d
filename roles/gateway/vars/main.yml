---
__gateway_portal:
  nodePort: "{{ gateway_portal_node_port | int }}"
  port: "{{ gateway_portal_public_port | int }}"
  appsNodePort: "{{ gateway_apps_node_port | int }}"
  appsPort: "{{ gateway_apps_public_port | int }}"
