---
# Copy this folder, put in your own servers, and run: ansible-playbook -i inventories/YOURS site.yml
# A host's name becomes its node's name. All hosts must be on one layer-2 network.
control:
  hosts:
    head: {ansible_host: 192.0.2.10}
workers:
  hosts:
    gpu1: {ansible_host: 192.0.2.11}
    # cluster_address is needed where SSH goes to a name, or to another network than the cluster's.
    gpu2: {ansible_host: gpu2.example.com, cluster_address: 192.0.2.12}
# Workers that run only AdaptDL's elastic jobs. See docs/elastic.md.
# elastic:
#   hosts:
#     gpu2:
# The NFS server. It may be a host of its own. Remove this group to use a server or a mount that you have.
storage:
  hosts:
    head:
