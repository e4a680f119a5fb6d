---
__adaptdl_taint: petuum.com/nodegroup=adaptdl:NoSchedule
__adaptdl_nodes: "{{ __adaptdl_node_list.stdout | elastic_nodes(__cluster_elastic_hosts, __cluster_nodes) }}"
