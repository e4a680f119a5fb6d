---
- name: Add Docker's repository
  ansible.builtin.yum_repository:
    name: jobkit-docker
    description: Docker Engine and containerd
    baseurl: "{{ bundle_docker_rpm_repository }}/$releasever/$basearch/stable"
    gpgkey: "{{ bundle_docker_rpm_repository }}/gpg"
    gpgcheck: true
  when: bundle_docker_rpm_repository | length > 0

# The family has no package of the registry, so this sets up what Debian's does.
- name: Install the registry's program
  when: inventory_hostname == __cluster_control_host
  block:
    - name: Make the registry's account
      ansible.builtin.user:
        name: docker-registry
        system: true
        create_home: false
        shell: /sbin/nologin

    - name: Make the folder for the registry's settings
      ansible.builtin.file:
        path: /etc/docker/registry
        state: directory
        mode: "0755"

    - name: Copy the registry's program and unit
      ansible.builtin.copy:
        src: "{{ item.src }}"
        dest: "{{ item.dest }}"
        mode: "{{ item.mode }}"
      loop:
        - {src: "{{ cluster_bundle_dir }}/bin/registry", dest: /usr/bin/docker-registry, mode: "0755"}
        - {src: docker-registry.service, dest: /etc/systemd/system/, mode: "0644"}
