---
argument_specs:
  main:
    short_description: Install the TrainingJob resource and its scheduler
    options:
      scheduler_virtual_clusters:
        description: Each virtual cluster and its share, such as 2 nodes or 4 GPUs. The rest goes to default.
        type: raw
      scheduler_cells_file:
        description: A HiveD config to use in place of those shares, relative to the inventory.
        type: str
      scheduler_preemption_grace_seconds:
        description: The most time that a preempted or borrowing job gets to save, whatever it asks for.
        type: int
      scheduler_default_image:
        description: The image of jobs that name none.
        type: str
      scheduler_default_gpu_image:
        description: The image of jobs that name none and ask for GPUs. By default, your own scheduler_default_image, or the bundle's PyTorch for CUDA.
        type: str
      scheduler_public_images:
        description: How the names begin of outside images that any user may start from a host's copy, such as those imported by hand.
        type: list
        elements: str
      scheduler_database_mib:
        description: Room in etcd for all users' jobs, ConfigMaps and Secrets. One user gets at most a quarter.
        type: int
      scheduler_replicas:
        description: How many schedulers run. One leads and the others stand by.
        type: int
      scheduler_leader_seconds:
        description: How long the leading scheduler may be silent before another takes over. Raise it on a slow control host.
        type: int
      scheduler_node_lost_seconds:
        description: How long a node may be other than Ready before its jobs move elsewhere.
        type: int
      scheduler_lease_seconds:
        description: How long a task runs on when it cannot reach the shared volume.
        type: int
      scheduler_start_timeout_seconds:
        description: How long a placed task may keep failing to start. With no error, it gets six times as long.
        type: int
      scheduler_slurm_names:
        description: What each partition, account, QOS, constraint or type of GPU in Slurm scripts stands for, as a vc, a sku and a priority.
        type: dict
      scheduler_notebook_idle_seconds:
        description: How long a notebook or a shell may be idle before it halts. With 0 it never does.
        type: int
      scheduler_hang_seconds:
        description: How long nothing may move in a job before it counts as hung. With 0 none does. See docs/watching.md.
        type: int
      scheduler_idle_gpu_seconds:
        description: How long a job's GPUs may be unused before it is marked. With 0 none is.
        type: int
      scheduler_idle_jobs_yield_in:
        description: The virtual clusters in which a job that is so marked halts for one that needs its GPUs.
        type: list
        elements: str
      scheduler_log_limit_mib:
        description: How much of a task's output is kept whole in each attempt. Then only samples are. 0 for no limit.
        type: int
      scheduler_keep_jobs_days:
        description: Remove a job this long after it has finished. Its files stay. 0 keeps it for ever.
        type: float
      scheduler_keep_logs_days:
        description: Delete a job's logs this long after it has finished or was removed. 0 keeps them for ever.
        type: float
      scheduler_keep_files_days:
        description: Delete a finished or removed job's whole folder, checkpoints too, after this long. 0 keeps it.
        type: float
      scheduler_keep_uploads_days:
        description: Delete code, packages and weights that no job names, this long after their last use. 0 keeps them.
        type: float
      scheduler_notify_allowed:
        description: Where users may be told of their jobs, each as @DOMAIN or as how a URL begins. See docs/notifications.md.
        type: list
        elements: str
      scheduler_notify_operators:
        description: The addresses that are told of sick hardware. scheduler_notify_allowed must allow them.
        type: list
        elements: str
      scheduler_notify_mail_server:
        description: The server and the sender for mail, as a mailtos URL of Apprise's.
        type: str
      scheduler_notify_proxy:
        description: An HTTP proxy through which the cluster reaches webhooks.
        type: str
      scheduler_notify_ca_file:
        description: One more authority to trust for webhooks, as a file on the machine that runs Ansible.
        type: str
