---
# This reads every host's variables, so it is not done anew for each host.
- name: Collect the nodes' addresses # noqa: run-once[task]
  ansible.builtin.set_fact:
    __host_security_addresses: "{{ __cluster_node_addresses }}"
  run_once: true

- name: Give the cluster's hosts and pods a zone of their own
  ansible.builtin.template:
    src: zone.xml.j2
    dest: /etc/firewalld/zones/jobkit.xml
    mode: "0644"

- name: Read the zone that is in force
  ansible.builtin.command: firewall-cmd --zone=jobkit --list-sources
  register: __host_security_zone
  changed_when: false
  failed_when: false
  check_mode: false

- name: Put the zone in force
  ansible.builtin.command: firewall-cmd --reload
  changed_when: true
  when: __host_security_zone.stdout.split() | sort != __host_security_sources | sort

- name: Open the API server and the registry to users
  ansible.posix.firewalld:
    port: "{{ item }}/tcp"
    zone: "{{ host_security_public_zone or omit }}"
    permanent: true
    immediate: true
    state: enabled
  loop:
    - 6443
    - "{{ cluster_registry_port }}"
    - "{{ cluster_registry_token_port }}"
    - "{{ gateway_node_port | default(30443) }}"
    - "{{ gateway_portal_node_port | default(30444) }}"
    - "{{ gateway_apps_node_port | default(30445) }}"
  when: inventory_hostname == __cluster_control_host
