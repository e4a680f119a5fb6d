---
- name: Read the registry's settings
  ansible.builtin.import_role:
    name: registry
    tasks_from: settings

- name: Find the names that were someone's before
  former_users:
    kubectl: "{{ __cluster_kubectl }}"
    names: "{{ __users_names }}"
    same_person: "{{ users_same_person }}"
    new_person: "{{ users_new_person }}"
    with_account: "{{ __users_inventory.accounts | map(attribute='metadata.name') }}"
    repositories: "{{ registry_data_dir ~ '/docker/registry/v2/repositories' if __cluster_is_ours else omit }}"
    volumes:
      folder: "{{ __users_inventory.volumes_dir }}"
      storage_class: "{{ __cluster_storage_class }}"
      size: "{{ users_volume_size }}"
    accounts: "{{ __users_passwords_dir }}"
    record: "{{ __users_record }}"
    wait_seconds: "{{ cluster_wait_seconds }}"
  register: __users_former

- name: Say what was given back or set aside
  ansible.builtin.debug:
    msg: "{{ __users_former.notes | join(' ') }}"
  when: __users_former.notes | length > 0

- name: Give those names nothing until the operator has chosen
  ansible.builtin.set_fact:
    __users_plan: "{{ __users_plan | combine({'users': __users_admitted}) }}"
  vars:
    __users_admitted: "{{ __users_plan.users | dict2items | rejectattr('key', 'in', __users_former.undecided) | items2dict }}"
  when: __users_former.undecided | length > 0
