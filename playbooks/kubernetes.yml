---
- name: Install the kubelet
  hosts: control:workers
  become: true
  any_errors_fatal: true
  roles:
    - {role: kubernetes_node, tags: [kubernetes_node]}

- name: Start the control plane
  hosts: control
  become: true
  any_errors_fatal: true
  roles:
    - {role: kubernetes_control, tags: [kubernetes_control]}

- name: Join the workers
  hosts: workers:!control
  become: true
  any_errors_fatal: true
  roles:
    - {role: kubernetes_worker, tags: [kubernetes_worker]}

- name: Connect the nodes
  hosts: control:workers
  become: true
  any_errors_fatal: true
  roles:
    - {role: pod_network, tags: [pod_network]}
    - {role: simulated_gpus, tags: [simulated_gpus]}
