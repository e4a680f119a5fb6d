---
- name: List the nodes
  ansible.builtin.command: "{{ __cluster_kubectl }} get nodes --output=json"
  register: __adaptdl_node_list
  changed_when: false
  check_mode: false

- name: Taint the nodes that have become elastic, and no others
  ansible.builtin.command: "{{ __cluster_kubectl }} taint node {{ item }} {{ __adaptdl_taint }}{{ __adaptdl_sign }}"
  loop: "{{ __adaptdl_nodes.joining + __adaptdl_nodes.leaving }}"
  vars:
    __adaptdl_sign: "{{ '-' if item in __adaptdl_nodes.leaving else '' }}"
  changed_when: true

# To the scheduler this is an eviction: the job saves, and goes back to the queue.
- name: Halt the fixed jobs on the elastic nodes
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} delete pods --all-namespaces --selector=jobkit.dev/uid --wait=false
    --field-selector=spec.nodeName={{ item }}
  loop: "{{ __adaptdl_nodes.elastic }}"
  register: __adaptdl_evicted
  changed_when: "'deleted' in __adaptdl_evicted.stdout"

# Not only those that this run has untainted: an earlier one may have been interrupted here.
- name: Wait until AdaptDL has moved its jobs off the other nodes
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} get pods --all-namespaces --selector=adaptdl/job --output=jsonpath={.items[*].spec.nodeName}
    --field-selector=status.phase!=Failed,status.phase!=Succeeded
  register: __adaptdl_left
  until: __adaptdl_left.rc == 0 and not __adaptdl_left.stdout.split() | intersect(__adaptdl_nodes.fixed)
  retries: 1800
  delay: 2
  changed_when: false

# Once its controller is uninstalled, a job shows its last phase until an elastic host comes back.
- name: Wait until AdaptDL has put its jobs back in the queue
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} get adaptdljobs --all-namespaces --output=jsonpath={.items[*].status.phase}
  register: __adaptdl_phases
  when: __adaptdl_nodes.leaving | length > 0 and __cluster_elastic_hosts | length == 0
  until: not __adaptdl_phases.stdout.split() | intersect(['Starting', 'Running', 'Stopping', 'Halting'])
  retries: "{{ cluster_wait_seconds | int // 2 + 1 }}"
  delay: 2
  changed_when: false
  failed_when: false # there is no such resource if AdaptDL's install never finished
