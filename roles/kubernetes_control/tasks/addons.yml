---
- name: Adjust kubeadm's add-ons
  ansible.builtin.command:
    argv: >-
      {{ __cluster_kubectl.split()
         + ['--namespace=kube-system', 'patch', item.resource, '--patch', item.patch | to_json] }}
  loop: "{{ [__kubernetes_control_corefile, __kubernetes_control_dns_place] + kubernetes_control_patches }}"
  loop_control:
    label: "{{ item.resource }}"
  register: __kubernetes_control_patch
  changed_when: "'no change' not in __kubernetes_control_patch.stdout"
  # The API server may be starting, after a repair or a reboot. A patch that it has refused is not sent again.
  until: __kubernetes_control_patch.rc == 0 or __kubernetes_control_patch.stderr is search('is invalid|BadRequest|NotFound')
  retries: "{{ cluster_wait_seconds | int // 2 + 1 }}"
  delay: 2
