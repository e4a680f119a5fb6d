---
lab_dir: "{{ (inventory_dir ~ '/../../.lab') | realpath }}"
# The hosts are reached only through ports on 127.0.0.1, which the lab chooses when it starts.
lab_ports: "{{ lookup('ansible.builtin.file', lab_dir ~ '/ports.json') | from_json }}"
ansible_ssh_common_args: "-F {{ (lab_dir ~ '/ssh_config') | quote }}"
ansible_ssh_args: -o ControlMaster=no
ansible_become: false

cluster_state_dir: "{{ lab_dir }}"
cluster_public_address: 127.0.0.1
cluster_public_api_port: "{{ lab_ports.api }}"
cluster_public_registry_port: "{{ lab_ports.registry }}"
cluster_public_registry_token_port: "{{ lab_ports.registry_token }}"
gateway_public_port: "{{ lab_ports.gateway }}"
gateway_portal_public_port: "{{ lab_ports.portal }}"
gateway_apps_public_port: "{{ lab_ports.apps }}"
cluster_users:
  - {name: demo, groups: [vision, staff]}
  - {name: guest, groups: [nlp]}
users_groups:
  - {name: vision, elastic: true, virtual_clusters: [vision], volumes: [datasets]}
  - {name: nlp, virtual_clusters: [nlp], read_only_volumes: [datasets]}
  - {name: staff, portal_admin: true}
users_volumes:
  - name: datasets

# The rest is needed only because the hosts are containers on one machine.
preflight_free_gib: 10
agent_privileged: false
registry_disk_gib: 0
# On cgroup v1, systemd can move a new sandbox out of its devices cgroup. containerd then drops it on restarting.
cluster_cgroup_driver: "{{ 'systemd' if '/sys/fs/cgroup/cgroup.controllers' is exists else 'cgroupfs' }}"
containerd_cri_settings:
  restrict_oom_score_adj: true
  disable_apparmor: true
  disable_hugetlb_controller: true
  image_pull_with_sync_fs: false # It would flush the whole machine's disk for each layer.
kubernetes_node_kubelet_settings:
  oomScoreAdj: 0
  resolvConf: ""
  failSwapOn: false
  featureGates: {KubeletInUserNamespace: true}
  evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
  imageGCHighThresholdPercent: 100
kubernetes_control_forward_dns: false
kubernetes_control_proxy_settings:
  iptables: {localhostNodePorts: false}
  conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
kubernetes_control_patches:
  - resource: daemonset/kube-proxy
    patch:
      spec:
        template:
          spec:
            containers:
              - name: kube-proxy
                securityContext: {privileged: false, capabilities: {add: [NET_ADMIN, NET_RAW]}}
scheduler_lease_seconds: 20
scheduler_node_lost_seconds: 25
scheduler_log_limit_mib: 16
