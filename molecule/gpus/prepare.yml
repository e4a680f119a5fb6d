---
- name: Make the workers look like GPU hosts with a past
  hosts: workers
  tasks:
    - name: Build the stand-ins # noqa: run-once[task]
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/stand_ins.py", "{{ lab_dir }}/stand-ins"]
      delegate_to: localhost
      run_once: true
      changed_when: true

    - name: Copy the driver's repository
      ansible.builtin.copy:
        src: "{{ lab_dir }}/stand-ins/driver/packages/"
        dest: /srv/driver/
        mode: "0644"
        directory_mode: "0755"

    - name: Offer the driver to worker1
      ansible.builtin.copy:
        content: "deb [trusted=yes] file:/srv/driver ./\n"
        dest: /etc/apt/sources.list.d/stand-in.list
        mode: "0644"
      when: inventory_hostname == 'worker1'

    - name: Give worker2 a driver, settings of its own, and what nvidia-ctk leaves
      ansible.builtin.shell:
        cmd: |
          set -e
          dpkg --install /srv/driver/*.deb
          cd /etc/containerd
          sed -i '1i imports = ["/etc/containerd/conf.d/*.toml"]\noom_score = 7' config.toml
          mkdir -p conf.d
          printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nenable_cdi = true\n' >conf.d/99-nvidia.toml
          echo '{"labels": ["owner=gpus"], "live-restore": true}' >/etc/docker/daemon.json
      when: inventory_hostname == 'worker2'
      changed_when: true
