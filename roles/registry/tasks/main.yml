---
- name: Give the images a disk of their own
  ansible.builtin.include_tasks: disk.yml
  when: registry_disk_gib | string != '0'

- name: Install the registry
  ansible.builtin.import_tasks: install.yml

- name: Check that the certificate has its key, is ours, and lasts 90 more days
  ansible.builtin.shell:
    cmd: >-
      test -s tls.key
      && test "$(openssl pkey -in tls.key -pubout)" = "$(openssl x509 -in tls.crt -noout -pubkey)"
      && openssl verify -CAfile {{ __cluster_pki_dir }}/ca.crt tls.crt
      && openssl x509 -in tls.crt -noout -ext subjectAltName -checkend {{ 90 * 86400 }}
    chdir: "{{ __registry_dir }}"
  register: __registry_certificate
  changed_when: false
  failed_when: false
  check_mode: false

- name: Issue the registry's certificate
  ansible.builtin.include_tasks: certificate.yml
  when: >-
    __registry_certificate.rc != 0
    or __registry_names is not subset(__registry_certificate.stdout | regex_findall('(?:DNS|Address):([^,\s]+)'))

- name: Start the registry and its login service
  ansible.builtin.import_tasks: services.yml

- name: Load the bundle's images
  ansible.builtin.import_tasks: images.yml
