---
- name: Install the driver
  ansible.builtin.include_tasks: driver.yml
  when: nvidia_docker_install_driver | bool and not __cluster_survey.gpus.driver_installed

- name: Give the host NVIDIA's repository from the bundle
  ansible.builtin.include_role:
    name: bundle
    tasks_from: repository
  vars:
    __bundle_part: nvidia

- name: Add NVIDIA's repository for dnf
  ansible.builtin.yum_repository:
    name: jobkit-nvidia
    description: NVIDIA's container toolkit
    baseurl: "{{ nvidia_docker_rpm_repository }}/stable/rpm/$basearch"
    gpgkey: "{{ nvidia_docker_rpm_repository }}/gpgkey"
    # NVIDIA signs the index, not each package.
    repo_gpgcheck: true
    gpgcheck: false
  when: __cluster_system.packages_from == 'dnf'

- name: Install the toolkit's packages
  bundled_packages:
    names: "{{ __nvidia_docker_packages }}"
    repository: "{{ __cluster_package_repository }}-nvidia"

- name: Read the settings that the runtime has
  ansible.builtin.slurp:
    src: "{{ __nvidia_docker_path }}"
  register: __nvidia_docker_file
  failed_when: __nvidia_docker_file.content is undefined and 'not found' not in __nvidia_docker_file.msg | lower

# The runtime reads this at each container's start, so nothing restarts. The trailing slash makes the folder.
- name: Merge ours into them
  ansible.builtin.template:
    src: config.toml
    dest: "{{ __nvidia_docker_path | dirname }}/"
    mode: "0644"
    directory_mode: "0755"
    backup: true
  when: __nvidia_docker_merged != __nvidia_docker_existing

# In CDI mode nothing else loads nvidia-uvm, which CUDA needs. And before 1.1.7, runc can tell systemd of a device
# only through the links under /dev/char: without them a reload takes the GPUs.
- name: Describe the service that prepares the GPUs' devices
  ansible.builtin.template:
    src: jobkit-nvidia-devices.service
    dest: /etc/systemd/system/
    mode: "0644"

- name: Prepare them now and at every boot
  current_service:
    name: jobkit-nvidia-devices
    reads: [/etc/systemd/system/jobkit-nvidia-devices.service]

# It is never restarted, which would end the jobs that use the switches.
- name: Run Fabric Manager now and at every boot
  ansible.builtin.systemd_service:
    name: nvidia-fabricmanager
    state: started
    enabled: true
    masked: false
  when: __cluster_survey.gpus.fabric_manager is truthy

- name: Tell the engines' roles that the runtime is there
  ansible.builtin.set_fact:
    __nvidia_docker_toolkit: true
