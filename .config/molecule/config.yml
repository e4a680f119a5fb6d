---
# What the scenarios share.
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
prerun: false
verifier:
  name: testinfra
