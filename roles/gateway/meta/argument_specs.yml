---
argument_specs:
  main:
    short_description: Install the gateway for served models
    options:
      gateway_node_port:
        description: The port on every node at which served models are reached.
        type: int
      gateway_public_port:
        description: That port at cluster_public_address.
        type: int
      gateway_certificate_file:
        description: A certificate for cluster_public_address, on the machine that runs Ansible. By default it makes its own.
        type: str
      gateway_key_file:
        description: That certificate's key.
        type: str
      gateway_portal_node_port:
        description: The port on every node at which the portal is reached.
        type: int
      gateway_portal_public_port:
        description: The portal's port at cluster_public_address.
        type: int
      gateway_apps_node_port:
        description: The port on every node at which the portal shows notebooks and TensorBoard.
        type: int
      gateway_apps_public_port:
        description: The notebooks' port at cluster_public_address.
        type: int
