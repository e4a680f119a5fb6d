---
- name: Read what the cluster publishes
  ansible.builtin.command: "{{ __cluster_kubectl }} --namespace=jobkit-system get configmap jobkit-cluster --output=json"
  register: __scheduler_published
  changed_when: false
  check_mode: false

- name: Update the scheduler if GPU jobs should get another image
  ansible.builtin.include_tasks: main.yml
  vars:
    __scheduler_cluster: "{{ (__scheduler_published.stdout | from_json).data['cluster.json'] | from_json }}"
  when: >-
    scheduler_default_gpu_image != scheduler_default_image
    and scheduler_default_gpu_image != __scheduler_cluster.defaultGpuImage | default('')
