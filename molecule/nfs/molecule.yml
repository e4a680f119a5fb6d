---
# Two virtual machines, because the lab's hosts share this machine's kernel, which may have no NFS.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/molecule/nfs/inventory
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
  destroy_sequence: [destroy]
