---
__users_inventory:
  users: "{{ cluster_users }}"
  groups: "{{ users_groups }}"
  grouplist_file: "{{ users_grouplist_file }}"
  volumes: "{{ users_volumes }}"
  inventory_dir: "{{ inventory_dir | default('.') }}"
  volumes_dir: "{{ __cluster_volumes_dir if __cluster_is_ours and not cluster_existing_storage_class else '' }}"
  default_quota: "{{ users_default_quota }}"
  serves_files: "{{ __cluster_is_ours and __cluster_storage_host | length > 0 and not cluster_existing_storage_class }}"
  virtual_clusters: "{{ __scheduler_vc_names | default(none) }}"
  accounts: "{{ (__users_portal_accounts.stdout | default('{}', true) | from_json).get('items', []) }}"
  same_person: "{{ (users_same_person.split(',') if users_same_person is string else users_same_person) | select }}"
  new_person: "{{ (users_new_person.split(',') if users_new_person is string else users_new_person) | select }}"
__users_names: "{{ __users_plan.users | list }}"
__users_kubeconfig_dir: "{{ cluster_state_dir }}/users"
# The passwords are kept here where there is no registry of ours.
__users_secrets_dir: "{{ cluster_state_dir }}/secrets/users"
__users_secret_files: "{{ [__users_secrets_dir] | product(__users_names) | map('path_join') }}"
__users_secrets: >-
  {{ __users_accounts.secrets if __cluster_is_ours
     else dict(__users_names | zip(query('password', *__users_secret_files, length=48, chars=['hexdigits']))) }}
# Role pod_network runs in another play, so its defaults are out of sight.
__users_closed_ports: >-
  {{ pod_network_closed_ports | default(
     (lookup('file', __cluster_project_dir ~ '/roles/pod_network/defaults/main.yml') | from_yaml).pod_network_closed_ports) }}
__users_list_jobs: >-
  {{ __cluster_kubectl }} get namespaces,trainingjobs{{ ',adaptdljobs' if __cluster_elastic_hosts else ''
  }}{{ ',accounts.jobkit.dev' if __users_portal_accounts.rc == 0 else '' }}
  --all-namespaces --output json
__users_passwords_dir: "{{ __cluster_accounts_dir if __cluster_is_ours else __users_secrets_dir }}"
__users_record: /var/lib/jobkit/valid-credentials.json
__users_to_renew: >-
  {{ (users_new_credentials.split(',') if users_new_credentials is string else users_new_credentials) | map('trim') | select }}
# The portal must not admit a name for which the operator has yet to answer.
__users_roster: >-
  {{ __users_plan.roster | combine({
       'users': __users_plan.roster.users | dict2items | rejectattr('key', 'in', __users_former.undecided) | items2dict,
       'reserved': __users_former.reserved + __users_unanswered}) }}
# For a user whom the inventory does not list, an administrator decides in the portal.
__users_unanswered: "{{ __users_former.undecided | select('in', __users_plan.roster.users) }}"
__users_question: >-
  Files, Secrets, jobs or images of a former user, or of an earlier install, are kept under the name
  {{ __users_unanswered | join(', ') }}, so it was given no access.
  Everyone else's is up to date. To give them back to the same person, run
  `jobkit cluster reuse-name {{ __users_unanswered | join(' ') }} --same-person`. To set them aside for someone new,
  use `--new-person`. With ansible-playbook, pass `-e users_same_person=NAME` or `-e users_new_person=NAME`.
__users_served_dir: "{{ cluster_nfs_export | normpath }}/{{ __cluster_volumes_dir | basename }}"
__users_quota_files:
  jobkit-default-quota.sh: /usr/local/lib
  jobkit-default-quota.service: /etc/systemd/system
  jobkit-default-quota.path: /etc/systemd/system
