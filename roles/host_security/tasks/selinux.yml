---
- name: Install SELinux's tools and its policy for containers
  bundled_packages:
    names: [container-selinux, python3-policycoreutils]
    repository: "{{ __cluster_package_repository }}"

- name: Make SELinux permissive
  ansible.posix.selinux:
    policy: targeted
    state: permissive
  when: host_security_selinux_permissive | bool

- name: Keep SELinux enforcing
  when: not host_security_selinux_permissive | bool
  block:
    - name: Let containers use NFS and devices
      ansible.posix.seboolean:
        name: "{{ item }}"
        state: true
        persistent: true
      loop: [virt_use_nfs, container_use_devices]

    - name: Label the control plane's folders for containers
      community.general.sefcontext:
        target: "{{ item }}(/.*)?"
        setype: container_file_t
      loop: "{{ __host_security_container_folders }}"
      when: inventory_hostname == __cluster_control_host

    # Made now, so that what kubeadm writes there inherits the label.
    - name: Apply those labels
      ansible.builtin.shell:
        cmd: mkdir -p {{ item }} && restorecon -Rv {{ item }}
      loop: "{{ __host_security_container_folders }}"
      register: __host_security_labels
      changed_when: __host_security_labels.stdout | length > 0
      when: inventory_hostname == __cluster_control_host
