---
# tests/slow/test_existing_cluster.py starts the cluster and its registry, writes the inventory, and runs this.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${JOBKIT_EXISTING}/hosts.yml
  playbooks:
    converge: ../../playbooks/existing_cluster.yml
scenario:
  test_sequence: [converge, idempotence, verify]
  destroy_sequence: []
