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
        path: "{{ __registry_staging_dir }}"
        state: directory
        mode: "0700"

    - name: Copy the images to the control host
      send_files:
        src: "{{ cluster_bundle_dir }}/images/blobs/sha256"
        dest: "{{ __registry_staging_dir }}"
        names: "{{ __registry_lacks.blobs }}"

    - name: Push the images
      registry_images:
        images: "{{ __cluster_bundle.images | dict2items | selectattr('key', 'in', __registry_lacks.missing) | items2dict }}"
        url: "{{ __cluster_registry_scheme }}://{{ __registry_host }}"
        ca_file: "{{ __cluster_pki_dir }}/ca.crt"
        token_url: "{{ __cluster_registry_scheme }}://{{ cluster_address }}:{{ cluster_registry_token_port }}/token"
        wait_seconds: "{{ cluster_wait_seconds }}"
        push_from: "{{ __registry_staging_dir }}"
        login: "{{ __registry_administrator }}:{{ __registry_accounts.secrets[__registry_administrator] }}"
  always:
    - name: Remove the staging folder
      ansible.builtin.file:
        path: "{{ __registry_staging_dir }}"
        state: absent
