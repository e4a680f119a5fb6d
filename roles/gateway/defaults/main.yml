---
# The port on every node at which served models are reached.
gateway_node_port: 30443
# That port at cluster_public_address.
gateway_public_port: "{{ gateway_node_port }}"
# A certificate for cluster_public_address, on the machine that runs Ansible. By default it makes its own.
gateway_certificate_file: ""
# That certificate's key.
gateway_key_file: ""
