---
# The loop is over positions, because Ansible prints a loop's items and these may hold secrets.
- name: Install the extra charts
  chart_release:
    name: "{{ __extra_charts_entry.name }}"
    namespace: "{{ __extra_charts_entry.namespace | default(__extra_charts_entry.name) }}"
    archive: >-
      {{ lookup('extra_chart', __extra_charts_entry, inventory=inventory_dir, helm=cluster_bundle_dir ~ '/bin/helm')
         if __extra_charts_entry.state | default('present') == 'present' else omit }}
    chart_values: "{{ __extra_charts_entry.get('values', {}) }}"
    secret_values: "{{ __extra_charts_entry.secret_values | default({}) }}"
    wait: "{{ __extra_charts_entry.wait | default(omit) }}"
    state: "{{ __extra_charts_entry.state | default(omit) }}"
  vars:
    __extra_charts_entry: "{{ extra_charts[item] }}"
  loop: "{{ range(extra_charts | length) | list }}"
  loop_control:
    label: "{{ __extra_charts_entry.name }}"
  when: __extra_charts_entry.early | default(false) | bool == __extra_charts_early | default(false)
