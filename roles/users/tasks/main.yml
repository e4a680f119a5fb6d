---
- name: Read what the portal and the directory have decided
  ansible.builtin.command: "{{ __cluster_kubectl }} get accounts.jobkit.dev --output json"
  register: __users_portal_accounts
  failed_when: __users_portal_accounts.rc != 0 and 'have a resource type' not in __users_portal_accounts.stderr
  changed_when: false
  check_mode: false

- name: Check the users, groups and volumes
  ansible.builtin.import_tasks: check.yml

- name: Prepare the shared data volumes
  ansible.builtin.import_tasks: volumes.yml
  when: __cluster_is_ours

- name: Keep a former user's things from a new user of that name
  ansible.builtin.import_tasks: former.yml

- name: Revoke the credentials that are to be replaced
  ansible.builtin.include_tasks: revoke.yml
  when: __users_to_renew | length > 0

- name: Keep a registry account for each user, and for no one else
  registry_accounts:
    folder: "{{ __cluster_accounts_dir }}"
    names: "{{ __users_names }}"
    exclusive: true
  register: __users_accounts
  when: __cluster_is_ours
  no_log: true

# Afterwards, nothing would be left of a volume that has gone from the inventory.
- name: Read the claims on shared data volumes
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} get persistentvolumeclaims --all-namespaces --selector jobkit.dev/shared-volume --output json
  register: __users_claims
  changed_when: false
  check_mode: false

# For the same reason, a run that is interrupted after the chart could not do this the next time.
- name: Halt the jobs that mount a volume which is about to go
  ansible.builtin.include_tasks: halt.yml
  when: __users_claimed | difference(__users_plan.volumes | list) | length > 0
  vars:
    __users_claimed: "{{ (__users_claims.stdout | from_json)['items'] | map(attribute='metadata.name') }}"

- name: Apply the grants
  block:
    - name: Install the users' chart
      chart_release:
        name: jobkit-users
        files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/users') }}"
        chart_values:
          image: "{{ __cluster_images.jobkit }}"
          storageClass: "{{ __cluster_storage_class }}"
          volumeSize: "{{ users_volume_size }}"
          registryHost: "{{ __cluster_registry }}"
          users: "{{ __users_plan.users }}"
          volumes: "{{ __users_plan.volumes }}"
          roster: "{{ __users_roster }}"
          haltGraceSeconds: "{{ users_halt_grace_seconds | int }}"
          networkPolicies: "{{ users_network_policies | bool }}"
          closedPorts: "{{ __users_closed_ports | map('int') | unique | sort }}"
        secret_values:
          secrets: "{{ __users_secrets }}"
  # One user's file service that does not start must not leave another's jobs running on a lost grant.
  always:
    - name: Record which credentials are valid
      ansible.builtin.import_tasks: record.yml
      when: __cluster_is_ours

    - name: Halt the jobs whose owners have lost access
      ansible.builtin.import_tasks: halt.yml

    - name: Wait for those jobs
      ansible.builtin.import_tasks: await_halts.yml

# Before the roster lists them, this would remove them.
- name: Hand the portal's accounts over to the inventory
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} patch accounts.jobkit.dev {{ item }} --type merge --patch '{"spec": {"origin": "inventory"} }'
  loop: "{{ __users_inventory.accounts | map(attribute='metadata.name') | select('in', __users_inventory.same_person) }}"
  changed_when: true

- name: Apply the quotas
  ansible.builtin.include_tasks: quotas.yml
  when: __users_inventory.serves_files

- name: Hand out the kubeconfigs
  ansible.builtin.import_tasks: kubeconfigs.yml

- name: Wait until the DNS is ready
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} wait --timeout={{ cluster_wait_seconds }}s
    --for=condition=Available --namespace=kube-system deployment/coredns
  when: __cluster_is_ours
  changed_when: false

# On our own cluster, site.yml asks later, so that a new install still gets its backups.
- name: Ask who has a former user's name
  ansible.builtin.import_tasks: ask.yml
  when: not __cluster_is_ours
