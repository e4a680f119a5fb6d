---
# Roles containerd and docker own the engines' files, and add the runtime to them once it is installed.
- name: Install NVIDIA's container toolkit
  ansible.builtin.include_tasks: toolkit.yml
  when: __cluster_gpu_count > 0
