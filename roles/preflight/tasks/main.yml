---
- name: Check the types of the shared settings
  ansible.builtin.import_role:
    name: cluster
    tasks_from: check

# Plain SSH, because Mitogen would refuse a new host's key whatever the inventory says.
- name: Wait for a new host's first boot
  ansible.builtin.raw: "! command -v cloud-init || cloud-init status --wait"
  vars:
    ansible_connection: ansible.builtin.ssh
    ansible_ssh_retries: 8
    ansible_become: false
  when: preflight_wait_for_first_boot | bool
  ignore_unreachable: true
  any_errors_fatal: false
  failed_when: false
  changed_when: false
  check_mode: false

# Apart from the survey, so that the time taken to connect is not mistaken for a wrong clock.
- name: Connect to the host
  ansible.builtin.ping:
  register: __preflight_connection
  ignore_unreachable: true
  any_errors_fatal: false # or an unreachable host would end the play before the report
  failed_when: false

# Python may be what is missing, as on CentOS 7. The full name of the connection keeps Mitogen, which needs it, out.
- name: Ask a host that cannot run modules what it is
  ansible.builtin.raw: . /etc/os-release && echo "release=$ID-$VERSION_ID"
  vars:
    ansible_connection: ansible.builtin.ssh
    ansible_become: false
  register: __preflight_release
  when: __preflight_connection.ping is undefined and 'timed out' not in __preflight_connection.msg | default('')
  ignore_unreachable: true
  any_errors_fatal: false
  failed_when: false
  changed_when: false
  check_mode: false

- name: Examine the host
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"
    now: "{{ now().timestamp() }}"
  register: __preflight_survey
  when: __preflight_connection.ping is defined
  ignore_unreachable: true
  any_errors_fatal: false
  failed_when: false

- name: Collect what the report needs
  ansible.builtin.set_fact:
    __preflight_host:
      survey: "{{ __preflight_survey.survey | default(none) }}"
      error: "{{ __preflight_connection.msg | default(__preflight_survey.msg) | default('') }}"
      release: "{{ __preflight_release.stdout | default('') | regex_findall('release=(\\S+)') | join }}"
      left_out: >-
        {{ __preflight_workers_may_be_down | default(false)
           and inventory_hostname in groups[cluster_worker_group] | default([])
           and inventory_hostname not in [__cluster_control_host, __cluster_storage_host]
           and ('timed out' in __preflight_connection.msg | default('')
                or __preflight_release.unreachable | default(false)
                or __preflight_survey.unreachable | default(false)) }}
      installed: "{{ __preflight_installed }}"
      gpus:
        count: "{{ __cluster_gpu_count if __preflight_survey.survey is defined else 0 }}"
        setting: "{{ cluster_gpu_count | string }}"
        install_driver: "{{ nvidia_docker_install_driver | default(false) | bool }}"
        protect_containers: "{{ nvidia_docker_protect_containers | default(true) | bool }}"
        own_image: "{{ __preflight_gpu_image_is_named }}"
      packages: "{{ bundle_release | default('') }}"
      address: "{{ cluster_address }}"
      edits_hosts_file: "{{ kubernetes_node_edit_hosts_file | default(true) | bool }}"
      free_gib: "{{ preflight_free_gib | int }}"
      clock_skew_seconds: "{{ preflight_clock_skew_seconds | int }}"

- name: Report every problem # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __preflight_report }}"
  when: __preflight_report | length > 0
  run_once: true

- name: Say what check mode cannot show
  ansible.builtin.debug:
    msg: "Not installed yet: a real run installs everything."
  changed_when: true
  when: ansible_check_mode and not __preflight_host.installed and not __preflight_host.left_out
