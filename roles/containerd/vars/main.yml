---
__containerd_path: /etc/containerd/config.toml
__containerd_existing: "{{ __containerd_file.content | default('') | b64decode | from_toml(__containerd_path) }}"
__containerd_wanted:
  root: "{{ containerd_root }}"
  pause: "{{ __cluster_images.pause }}"
  cni_dir: "{{ '/opt/cni/bin' if cluster_network == 'other' else __cluster_system.cni_plugins_dir }}"
  systemd_cgroup: "{{ cluster_cgroup_driver == 'systemd' }}"
  cri: "{{ containerd_cri_settings }}"
  nvidia: "{{ __cluster_uses_nvidia }}"
__containerd_merged: "{{ __containerd_existing | containerd_settings(__containerd_wanted) }}"
__containerd_limits_path: /etc/systemd/system/containerd.service.d/50-jobkit-limits.conf
__containerd_cni_stamp: "{{ __cluster_system.cni_plugins_dir }}/.checksum"
