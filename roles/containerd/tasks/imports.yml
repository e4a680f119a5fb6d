---
# nvidia-ctk writes it. It would hide the settings in config.toml, which now has NVIDIA's runtime too.
- name: Set aside the drop-in file of an earlier NVIDIA install
  ansible.builtin.command:
    cmd: mv /etc/containerd/conf.d/99-nvidia.toml /etc/containerd/conf.d/99-nvidia.toml.replaced
    removes: /etc/containerd/conf.d/99-nvidia.toml
  when: __cluster_uses_nvidia

- name: Read the settings that containerd would use
  ansible.builtin.command: containerd config dump
  register: __containerd_dump
  changed_when: false

- name: Refuse an import that hides our settings
  ansible.builtin.fail:
    msg: >-
      On {{ inventory_hostname }}, one of {{ __containerd_existing.imports | join(', ') }} hides
      {{ __containerd_hidden | join(' and ') }} in {{ __containerd_path }}. Move its CRI settings into that file.
  vars:
    __containerd_hidden: "{{ __containerd_merged | containerd_overrides(__containerd_dump.stdout) }}"
  when: not ansible_check_mode and __containerd_hidden | length > 0
