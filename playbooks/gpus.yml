---
- name: Advertise the GPUs
  hosts: "{{ __gpus_hosts | default('control:workers') }}"
  become: true
  tags: [nvidia_docker]
  roles: [cluster]
  tasks:
    - name: Run the device plugin, and count what it finds
      ansible.builtin.include_role:
        name: nvidia_docker
        tasks_from: advertise
      when: __cluster_gpu_count > 0

- name: Offer InfiniBand to gangs
  hosts: "{{ __gpus_hosts | default('control:workers') }}"
  become: true
  tags: [infiniband]
  roles: [infiniband]
