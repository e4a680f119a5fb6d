---
- name: Check the settings for signing in
  ansible.builtin.import_tasks: check.yml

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
