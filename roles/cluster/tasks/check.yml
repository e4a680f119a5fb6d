---
# Entering here has Ansible check the settings against meta/argument_specs.yml.
[]
