---
# On a lab that is installed already. Docker, containerd, apt and Kubernetes are real; all of NVIDIA's is a stand-in.
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/molecule/gpus/inventory
scenario:
  test_sequence: [prepare, converge, idempotence, verify, cleanup]
  destroy_sequence: [cleanup]
