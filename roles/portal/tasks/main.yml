---
- name: Check the settings for signing in
  ansible.builtin.import_tasks: check.yml

- name: Warn of users who depend on a portal that is turned off
  ansible.builtin.debug:
    msg: >-
      Warning: cluster_portal is false, so nothing asks the directory about {{ __portal_linked | join(', ') }}.
      They are locked out within {{ portal_trust_hours }} hours. Turn the portal on, and unlink them on its page Users.
  when: not cluster_portal | bool and __portal_linked | length > 0
  vars:
    __portal_linked: >-
      {{ (__users_portal_accounts.stdout | default('{}', true) | from_json).get('items', [])
         | selectattr('spec.identity', 'defined') | map(attribute='metadata.name') }}

- name: Install the portal's chart
  chart_release:
    name: jobkit-portal
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/portal') }}"
    chart_values:
      image: "{{ __cluster_images.portal }}"
      web: "{{ cluster_portal | bool }}"
      passwordsDir: "{{ __cluster_accounts_dir }}"
      settings:
        apiUrl: "{{ __cluster_public_api_url }}"
        sessionSeconds: "{{ portal_session_hours | int * 3600 }}"
        loginSeconds: "{{ portal_login_days | int * 86400 }}"
        recheckSeconds: "{{ portal_recheck_seconds | int }}"
        trustSeconds: "{{ portal_trust_hours | int * 3600 }}"
    secret_values:
      # As one text, so that Ansible does not hide each of its words wherever they occur.
      directories: "{{ __portal_plan.directories | to_json }}"
