---
- name: Make the registry's key
  community.crypto.openssl_privatekey:
    path: "{{ __registry_dir }}/tls.key"
    type: ECC
    curve: secp256r1
    group: docker-registry
    mode: "0640"

- name: Describe the registry's certificate
  community.crypto.openssl_csr_pipe:
    privatekey_path: "{{ __registry_dir }}/tls.key"
    common_name: "{{ cluster_registry_name }}"
    subject_alt_name: "{{ __registry_names | map('subject_alt_name') }}"
    key_usage: [digitalSignature]
    extended_key_usage: [serverAuth]
  register: __registry_request
  changed_when: false

- name: Sign the registry's certificate
  community.crypto.x509_certificate:
    path: "{{ __registry_dir }}/tls.crt"
    csr_content: "{{ __registry_request.csr }}"
    provider: ownca
    force: true
    ownca_path: "{{ __cluster_pki_dir }}/ca.crt"
    ownca_privatekey_path: "{{ __cluster_pki_dir }}/ca.key"
    ownca_not_before: -1d
    ownca_not_after: "+{{ registry_certificate_days }}d"
    mode: "0644"
