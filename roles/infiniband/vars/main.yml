---
__infiniband_modules: [ib_uverbs, rdma_ucm]
__infiniband_wanted: "{{ infiniband_enabled | bool and inventory_hostname in groups[cluster_worker_group] }}"
