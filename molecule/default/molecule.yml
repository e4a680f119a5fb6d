---
# The lab, provisioned by site.yml exactly as real servers are.
ansible:
  cfg:
    defaults:
      roles_path: ${MOLECULE_PROJECT_DIRECTORY}/roles
      library: ${MOLECULE_PROJECT_DIRECTORY}/plugins/modules
      action_plugins: ${MOLECULE_PROJECT_DIRECTORY}/plugins/action
      filter_plugins: ${MOLECULE_PROJECT_DIRECTORY}/plugins/filter
      lookup_plugins: ${MOLECULE_PROJECT_DIRECTORY}/plugins/lookup
      strategy_plugins: ${MOLECULE_PROJECT_DIRECTORY}/plugins/strategy
      strategy: mitogen_linear
      deprecation_warnings: false
      interpreter_python: /usr/bin/python3
      gathering: explicit
      display_skipped_hosts: false
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
  playbooks:
    create: ../../playbooks/lab.yml
    converge: ../../site.yml
    destroy: ../../playbooks/lab_down.yml
prerun: false
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
  destroy_sequence: [destroy]
verifier:
  name: testinfra
