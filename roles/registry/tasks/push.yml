---
- name: Make the administrator's account
  registry_accounts:
    folder: "{{ __cluster_accounts_dir }}"
    names: ["{{ __registry_administrator }}"]
  register: __registry_accounts
  no_log: true

- name: Push through a staging folder
  block:
    - name: Make the staging folder
      ansible.builtin.file:
        path: "{{ __registry_staging_dir }}/{{ item }}"
        state: directory
        mode: "0700"
      loop: ["", blobs/sha256, trust]

    - name: Copy the images to the control host
      send_files:
        src: "{{ cluster_bundle_dir }}/images"
        dest: "{{ __registry_staging_dir }}"
        names: "{{ ['oci-layout', 'index.json'] + __registry_lacks.blobs | map('regex_replace', '^', 'blobs/sha256/') }}"

    - name: Give skopeo the cluster's authority
      ansible.builtin.file:
        src: "{{ __cluster_pki_dir }}/ca.crt"
        dest: "{{ __registry_staging_dir }}/trust/ca.crt"
        state: link

    - name: Give skopeo the administrator's password
      ansible.builtin.copy:
        content: "{{ {'auths': {__registry_host: {'auth': __registry_login | b64encode}}} | to_json }}"
        dest: "{{ __registry_staging_dir }}/auth.json"
        mode: "0600"
      vars:
        __registry_login: "{{ __registry_administrator }}:{{ __registry_accounts.secrets[__registry_administrator] }}"
      no_log: true

    - name: Push each image
      ansible.builtin.command:
        argv:
          - skopeo
          - --insecure-policy
          - copy
          - --quiet
          - --preserve-digests
          - --authfile={{ __registry_staging_dir }}/auth.json
          - --dest-cert-dir={{ __registry_staging_dir }}/trust
          - --dest-tls-verify={{ (__cluster_registry_scheme == 'https') | lower }}
          - oci:{{ __registry_staging_dir }}:{{ item }}
          - docker://{{ __registry_host }}/platform/{{ item }}:{{ __cluster_bundle.images[item].tag }}
      loop: "{{ __registry_lacks.missing }}"
      changed_when: true
  always:
    - name: Remove the staging folder
      ansible.builtin.file:
        path: "{{ __registry_staging_dir }}"
        state: absent
