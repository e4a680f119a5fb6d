---
- name: Simulate GPUs
  when: simulated_gpus_count | int > 0
  block:
    # A kubelet that starts with this folder empty takes its node for a new one, and resets such resources to 0.
    - name: Keep the simulated GPUs across restarts of the kubelet
      ansible.builtin.copy:
        content: ""
        dest: /var/lib/kubelet/device-plugins/simulated-gpus
        mode: "0644"

    - name: Advertise the simulated GPUs
      ansible.builtin.command:
        argv: >-
          {{ __cluster_kubectl.split()
             + ['patch', 'node', inventory_hostname, '--subresource=status', '--patch', __simulated_gpus_patch | to_json] }}
      vars:
        __simulated_gpus_amount: {nvidia.com/gpu: "{{ simulated_gpus_count | string }}"}
        __simulated_gpus_patch:
          metadata: {labels: {nvidia.com/gpu.product: "{{ simulated_gpus_product }}"}}
          status: {capacity: "{{ __simulated_gpus_amount }}", allocatable: "{{ __simulated_gpus_amount }}"}
      delegate_to: "{{ __cluster_control_host }}"
      register: __simulated_gpus_result
      changed_when: "'no change' not in __simulated_gpus_result.stdout"
