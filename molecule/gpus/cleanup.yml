---
- name: Give the lab back as it was
  hosts: control:workers
  tasks:
    - name: Remove the device plugin and the labels
      ansible.builtin.shell:
        cmd: |
          export KUBECONFIG=/etc/kubernetes/admin.conf
          helm uninstall --namespace jobkit-system jobkit-nvidia --ignore-not-found --wait --cascade foreground
          kubectl label --overwrite nodes worker1 worker2 nvidia.com/gpu.present- nvidia.com/gpu.product=Simulated-GPU
      when: "'control' in group_names"
      changed_when: true

    - name: Remove the stand-ins and their settings
      ansible.builtin.shell:
        cmd: |
          dpkg --purge stand-in-driver nvidia-docker2 nvidia-container-toolkit nvidia-container-toolkit-base \
            libnvidia-container-tools libnvidia-container1
          systemctl disable --now jobkit-nvidia-devices || true
          rm -rf /srv/driver /etc/apt/sources.list.d/stand-in.list /var/lib/jobkit/packages-nvidia /dev/char/195:255 \
            /dev/nvidiactl /etc/nvidia-container-runtime /etc/systemd/system/jobkit-nvidia-devices.service \
            /etc/containerd/conf.d /etc/containerd/config.toml /etc/docker/daemon.json /var/log/stand-in-runtime.log \
            /dev/nvidia-uvm /run/stand-in-*
      when: "'workers' in group_names"
      changed_when: true

- name: Write the engines' settings again
  hosts: workers
  vars:
    cluster_bundle_dir: "{{ lab_dir }}/../.bundle"
    cluster_gpu_count: 0
  roles: [bundle, containerd, docker]

- name: Publish the lab's own images again
  hosts: control
  vars:
    cluster_bundle_dir: "{{ lab_dir }}/../.bundle"
  roles: [scheduler]

- name: Give the clean-up the lab's own list of images again
  ansible.builtin.import_playbook: ../../playbooks/maintenance.yml
  vars:
    cluster_bundle_dir: "{{ lab_dir }}/../.bundle"
