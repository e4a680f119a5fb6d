cluster_users: [{name: ada, groups: [vision]}, {name: bo}]
users_groups: [{name: vision, virtual_clusters: [vision], volumes: [datasets]}]
users_volumes: [{name: datasets}]
scheduler_virtual_clusters: {vision: 1 node}
scheduler_keep_logs_days: 30
