---
__kubernetes_upgrade_config: /etc/jobkit/kubeadm.yaml
__kubernetes_upgrade_applied: "{{ __kubernetes_upgrade_file.content | b64decode }}"
__kubernetes_upgrade_running: "{{ (__kubernetes_upgrade_applied | regex_findall('kubernetesVersion: (.+)'))[0] }}"
# Marks a node that the upgrade cordoned, so that an interrupted run opens it again and an operator's drain stays.
__kubernetes_upgrade_mark: jobkit.dev/cordoned-for-upgrade
__kubernetes_upgrade_node: "{{ __kubernetes_upgrade_found.stdout | from_json }}"
# Preflight has checked the hosts, and our Corefile is not kubeadm's to migrate.
__kubernetes_upgrade_ignored: SystemVerification,CreateJob,CoreDNSUnsupportedPlugins,CoreDNSMigration
__kubernetes_upgrade_patience:
  apiVersion: kubeadm.k8s.io/v1beta4
  kind: UpgradeConfiguration
  timeouts: "{{ cluster_wait_seconds | kubeadm_timeouts }}"
__kubernetes_upgrade_engines: "{{ __cluster_bundle | engine_packages(bundle_release | default(__cluster_survey.release)) }}"
__kubernetes_upgrade_old_engines: "{{ __kubernetes_upgrade_behind.installed | default([]) }}"
__kubernetes_upgrade_kubelet: "{{ __kubernetes_upgrade_node.status.nodeInfo.kubeletVersion }}"
