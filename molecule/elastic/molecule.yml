---
# On a lab that is installed already, which keeps its elastic node until site.yml runs without it.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab-elastic
        - --tags=registry,adaptdl,scheduler,users
        - --extra-vars=adaptdl_interval_seconds=15
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence: [converge, idempotence, verify]
  destroy_sequence: []
