---
# The port on every node at which served models are reached.
gateway_node_port: 30443
# That port at cluster_public_address.
gateway_public_port: "{{ gateway_node_port }}"
# A certificate for cluster_public_address, on the machine that runs Ansible. By default it makes its own.
gateway_certificate_file: ""
# That certificate's key.
gateway_key_file: ""
# The port on every node at which the portal is reached.
gateway_portal_node_port: 30444
# The portal's port at cluster_public_address.
gateway_portal_public_port: "{{ gateway_portal_node_port }}"
# The port on every node at which the portal shows notebooks and TensorBoard.
gateway_apps_node_port: 30445
# The notebooks' port at cluster_public_address.
gateway_apps_public_port: "{{ gateway_apps_node_port }}"
