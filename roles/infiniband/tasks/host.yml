---
- name: Label the node, or take the label away
  ansible.builtin.command:
    argv: >-
      {{ __cluster_kubectl.split() + ['patch', 'node', inventory_hostname, '--patch', __infiniband_patch | to_json]
         + (['--dry-run=server'] if ansible_check_mode else []) }}
  vars:
    __infiniband_patch: {metadata: {labels: {jobkit.dev/infiniband: "{{ 'true' if __infiniband_wanted else none }}"}}}
  delegate_to: "{{ __cluster_control_host }}"
  register: __infiniband_labelled
  changed_when: "'no change' not in __infiniband_labelled.stdout"
  check_mode: false

- name: Let programs use the adapters
  when: __infiniband_wanted
  block:
    - name: Load the modules that make their devices at every boot
      ansible.builtin.copy:
        content: "# Managed by Ansible: role infiniband.\n{{ __infiniband_modules | join('\n') }}\n"
        dest: /etc/modules-load.d/jobkit-infiniband.conf
        mode: "0644"

    - name: Load them now
      ansible.builtin.command:
        argv: "{{ ['modprobe', '--all'] + __infiniband_modules }}"
        creates: /dev/infiniband/rdma_cm

- name: Install the device plugin # noqa: run-once[task]
  chart_release:
    name: jobkit-infiniband
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/infiniband') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
    # A node that is down must not fail the run. The doctor names one that offers nothing.
    wait: false
  delegate_to: "{{ __cluster_control_host }}"
  run_once: true
