---
- name: Back up
  ansible.builtin.include_role:
    name: maintenance
    tasks_from: backup
  when: kubernetes_upgrade_backup_first | bool

- name: Load the new images into the registry
  ansible.builtin.include_role:
    name: registry
    tasks_from: images

- name: Install the new kubeadm
  ansible.builtin.copy:
    src: "{{ cluster_bundle_dir }}/bin/kubeadm"
    dest: /usr/local/bin/kubeadm
    mode: "0755"

# Only the versions change here. site.yml applies any other setting that has changed.
- name: Describe the new versions to kubeadm
  ansible.builtin.copy:
    content: >-
      {{ __kubernetes_upgrade_applied
         | regex_replace('(?<=kubernetesVersion: ).+', __cluster_bundle.kubernetes)
         | regex_replace('(?<=local:\s {4}imageTag: ).+', __cluster_bundle.images.etcd.tag)
         | regex_replace('(?<=dns:\s {2}imageTag: ).+', __cluster_bundle.images.coredns.tag) }}
    dest: "{{ __kubernetes_upgrade_config }}"
    mode: "0644"
    validate: /usr/local/bin/kubeadm config validate --config %s

- name: Store that description in the cluster, where the upgrade reads it
  ansible.builtin.command: /usr/local/bin/kubeadm init phase upload-config kubeadm --config {{ __kubernetes_upgrade_config }}
  changed_when: true

- name: Tell kubeadm how long to wait for each part
  ansible.builtin.copy:
    content: "{{ __kubernetes_upgrade_patience | to_nice_yaml }}"
    dest: /etc/jobkit/kubeadm-upgrade.yaml
    mode: "0644"

- name: Replace the control plane, one part at a time
  ansible.builtin.command: >-
    /usr/local/bin/kubeadm upgrade apply {{ __cluster_bundle.kubernetes }} --yes --config=/etc/jobkit/kubeadm-upgrade.yaml
    --ignore-preflight-errors={{ __kubernetes_upgrade_ignored }}
  changed_when: true

- name: Adjust kubeadm's add-ons again
  ansible.builtin.include_role:
    name: kubernetes_control
    tasks_from: addons

- name: Record what was applied
  ansible.builtin.copy:
    src: "{{ __kubernetes_upgrade_config }}"
    dest: "{{ __kubernetes_upgrade_config }}.applied"
    remote_src: true
    mode: "0644"
