---
# Each virtual cluster and its share, such as 2 nodes or 4 GPUs. The rest goes to default.
scheduler_virtual_clusters: {}
# A HiveD config to use in place of those shares, relative to the inventory.
scheduler_cells_file: ""
# The most time that a preempted or borrowing job gets to save, whatever it asks for.
scheduler_preemption_grace_seconds: 300
# The image of jobs that name none.
scheduler_default_image: "{{ __cluster_images.pytorch }}"
# The image of jobs that name none and ask for GPUs. By default, your own scheduler_default_image, or the bundle's PyTorch for CUDA.
scheduler_default_gpu_image: "{{ __scheduler_gpu_image }}"
# How the names begin of outside images that any user may start from a host's copy, such as those imported by hand.
scheduler_public_images: []
# Room in etcd for all users' jobs, ConfigMaps and Secrets. One user gets at most a quarter.
scheduler_database_mib: 768
# How many schedulers run. One leads and the others stand by.
scheduler_replicas: 1
# How long the leading scheduler may be silent before another takes over. Raise it on a slow control host.
scheduler_leader_seconds: 10
# How long a node may be other than Ready before its jobs move elsewhere.
scheduler_node_lost_seconds: 60
# How long a task runs on when it cannot reach the shared volume.
scheduler_lease_seconds: 120
# How long a placed task may keep failing to start. With no error, it gets six times as long.
scheduler_start_timeout_seconds: 600
# What each partition, account, QOS, constraint or type of GPU in Slurm scripts stands for, as a vc, a sku and a priority.
scheduler_slurm_names: {}
# How long a notebook or a shell may be idle before it halts. With 0 it never does.
scheduler_notebook_idle_seconds: 7200
# How long nothing may move in a job before it counts as hung. With 0 none does. See docs/watching.md.
scheduler_hang_seconds: 300
# How long a job's GPUs may be unused before it is marked. With 0 none is.
scheduler_idle_gpu_seconds: 3600
# The virtual clusters in which a job that is so marked halts for one that needs its GPUs.
scheduler_idle_jobs_yield_in: []
# How much of a task's output is kept whole in each attempt. Then only samples are. 0 for no limit.
scheduler_log_limit_mib: 256
# Remove a job this long after it has finished. Its files stay. 0 keeps it for ever.
scheduler_keep_jobs_days: 0
# Delete a job's logs this long after it has finished or was removed. 0 keeps them for ever.
scheduler_keep_logs_days: 0
# Delete a finished or removed job's whole folder, checkpoints too, after this long. 0 keeps it.
scheduler_keep_files_days: 0
# Delete code, packages and weights that no job names, this long after their last use. 0 keeps them.
scheduler_keep_uploads_days: 0
# Where users may be told of their jobs, each as @DOMAIN or as how a URL begins. See docs/notifications.md.
scheduler_notify_allowed: []
# The addresses that are told of sick hardware. scheduler_notify_allowed must allow them.
scheduler_notify_operators: []
# The server and the sender for mail, as a mailtos URL of Apprise's.
scheduler_notify_mail_server: ""
# An HTTP proxy through which the cluster reaches webhooks.
scheduler_notify_proxy: ""
# One more authority to trust for webhooks, as a file on the machine that runs Ansible.
scheduler_notify_ca_file: ""
