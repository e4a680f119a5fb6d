---
- name: Install the cryptography library
  bundled_packages:
    names: [python3-cryptography]
    repository: "{{ __cluster_package_repository }}"

- name: Make the authority's folder
  ansible.builtin.file:
    path: "{{ __cluster_pki_dir }}"
    state: directory
    mode: "0755"

- name: Make the authority's key
  community.crypto.openssl_privatekey:
    path: "{{ __cluster_pki_dir }}/ca.key"
    type: ECC
    curve: secp256r1
    regenerate: never
    mode: "0600"

- name: Describe the authority's certificate
  community.crypto.openssl_csr_pipe:
    privatekey_path: "{{ __cluster_pki_dir }}/ca.key"
    common_name: jobkit cluster CA
    use_common_name_for_san: false
    basic_constraints: ["CA:TRUE"]
    basic_constraints_critical: true
    key_usage: [keyCertSign, cRLSign]
    key_usage_critical: true
  register: __cluster_ca_request
  changed_when: false

- name: Sign the authority's certificate
  community.crypto.x509_certificate:
    path: "{{ __cluster_pki_dir }}/ca.crt"
    csr_content: "{{ __cluster_ca_request.csr }}"
    privatekey_path: "{{ __cluster_pki_dir }}/ca.key"
    provider: selfsigned
    selfsigned_not_before: -1d
    selfsigned_not_after: "+{{ cluster_ca_valid_days }}d"
    mode: "0644"
