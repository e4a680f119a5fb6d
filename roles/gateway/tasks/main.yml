---
- name: Install the gateway's chart
  chart_release:
    name: jobkit-gateway
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/gateway') }}"
    chart_values:
      image: "{{ __cluster_platform_prefix }}/traefik@{{ __cluster_bundle.images.traefik.digest }}"
      routesImage: "{{ __cluster_images.jobkit }}"
      nodePort: "{{ gateway_node_port | int }}"
      host: "{{ cluster_public_address }}"
      port: "{{ gateway_public_port | int }}"
      portal: "{{ __gateway_portal if cluster_portal | bool else {} }}"
      certificate: "{{ lookup('ansible.builtin.file', gateway_certificate_file) if gateway_certificate_file else '' }}"
    secret_values:
      key: "{{ lookup('ansible.builtin.file', gateway_key_file) if gateway_key_file else '' }}"
