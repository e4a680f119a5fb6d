---
# Put the hosts in the inventory, then: ansible-playbook playbooks/add_node.yml -e node_names=gpu3,gpu4
# Does what site.yml does for a worker. The other hosts only learn of the new ones.
- name: Find the new hosts
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [node]
  tasks:
    - name: Refuse names that are not in the inventory
      ansible.builtin.fail:
        msg: >-
          Add {{ __node_names | difference(groups[cluster_worker_group]) | join(', ') }} to the inventory's group
          '{{ cluster_worker_group }}' first.
      when: __node_names is not subset(groups[cluster_worker_group])

    - name: Refuse the control host
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} is the control host, and a node already. To have it run jobs, run site.yml."
      when: inventory_hostname in __node_names

- name: Check the new hosts
  hosts: control:named_nodes
  become: true
  any_errors_fatal: true
  roles: [preflight]

# The bundle may have been built again for these hosts, as with --nvidia for the first that has GPUs.
- name: Load the images that the new hosts need
  hosts: control
  become: true
  any_errors_fatal: true
  tasks:
    - name: Push the images that the registry lacks
      ansible.builtin.import_role:
        name: registry
        tasks_from: images

- name: Install the new hosts' engines
  hosts: named_nodes
  become: true
  any_errors_fatal: true
  roles: [bundle, nvidia_docker, containerd, docker]

- name: Examine the other hosts, which have to admit the new ones
  hosts: other_nodes:storage:!control
  become: true
  roles: [cluster]
  tasks:
    - name: Examine the host
      host_survey:
        shared_mount: "{{ cluster_shared_mount }}"

- name: Open the firewall and NFS to the new hosts
  ansible.builtin.import_playbook: nfs.yml
  vars:
    __nfs_hosts: named_nodes:other_nodes:storage

- name: Join the new hosts
  hosts: named_nodes
  become: true
  any_errors_fatal: true
  roles:
    - registry_trust
    - shared_mount
    - kubernetes_node
    - kubernetes_worker

- name: Connect the nodes
  hosts: named_nodes:other_nodes
  become: true
  roles: [pod_network]

- name: Open the new nodes to jobs
  hosts: named_nodes
  become: true
  roles: [simulated_gpus]
  tasks:
    - name: Wait until the node is Ready
      ansible.builtin.command: >-
        {{ __cluster_kubectl }} wait node/{{ inventory_hostname }} --for=condition=Ready --timeout={{ cluster_wait_seconds }}s
      delegate_to: "{{ __cluster_control_host }}"
      changed_when: false

- name: Advertise the new nodes' GPUs
  ansible.builtin.import_playbook: gpus.yml
  vars:
    __gpus_hosts: named_nodes

- name: Hand elastic hosts to AdaptDL
  hosts: control
  become: true
  roles: [cluster]
  tasks:
    - name: Taint the new elastic nodes
      ansible.builtin.include_role:
        name: adaptdl
        tasks_from: nodes
      when: __cluster_elastic_hosts | intersect(groups.named_nodes) | length > 0

    - name: Say that AdaptDL may have yet to be installed
      ansible.builtin.debug:
        msg: If these are the first elastic hosts, run site.yml to install AdaptDL.
      when: __cluster_elastic_hosts | intersect(groups.named_nodes) | length > 0

- name: Give GPU jobs their image, if these are the first GPU hosts
  hosts: control
  become: true
  tasks:
    - name: Publish the image of GPU jobs
      ansible.builtin.import_role:
        name: scheduler
        tasks_from: gpu_image

- name: Keep a copy of the backups on a new host, if it is the first
  ansible.builtin.import_playbook: maintenance.yml
  vars:
    __maintenance_hosts: control:named_nodes

- name: Say what is left to do
  hosts: control
  tasks:
    - name: Say that the virtual clusters do not have the new GPUs yet
      ansible.builtin.debug:
        msg: To share the new GPUs out among the virtual clusters, set their shares and run site.yml.
      when: scheduler_virtual_clusters | default({}) is truthy or scheduler_cells_file | default('') is truthy
