---
# Not the apt module, which would first download python3-apt.
- name: Install the driver's packages
  ansible.builtin.shell: |
    {% if __cluster_system.packages_from == 'dnf' %}
    set -- dnf
    {% else %}
    apt-get update; set -- apt-get -o DPkg::Lock::Timeout={{ cluster_wait_seconds }}
    {% endif %}
    "$@" install -y {{ __nvidia_docker_driver | map('quote') | join(' ') }}
  environment:
    DEBIAN_FRONTEND: noninteractive
  changed_when: true

- name: Ask the new driver for the GPUs
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"

- name: Leave the reboot to the operator
  ansible.builtin.fail:
    msg: >-
      The driver is installed on {{ inventory_hostname }} and does not answer yet
      ({{ __cluster_survey.gpus.driver_error }}). Reboot the host, and run this again.
      Under Secure Boot, first enrol the key that signs the module.
  when: not ansible_check_mode and not __cluster_survey.gpus.products

# Preflight could not ask this of a host without a driver.
- name: Require a Fabric Manager that suits the new driver
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }}: {{ __cluster_survey.gpus | fabric_problems | first }}"
  when: not ansible_check_mode and __cluster_survey.gpus | fabric_problems is truthy
