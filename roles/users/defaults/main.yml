---
# Groups, each with a name and any of admin, elastic, virtual_clusters, volumes and read_only_volumes. See docs/users.md.
users_groups: []
# A file with OpenPAI's grouplist, whose groups are added to those. A relative path starts at the inventory's folder.
users_grouplist_file: ""
# Shared data volumes, each with a name and any of path, source, read_only and quota. See docs/users.md.
users_volumes: []
# For one run, with -e. Former users who are back, and get their files, Secrets, jobs and images again.
users_same_person: []
# For one run, with -e. New users with a former user's name. The former user's things are set aside.
users_new_person: []
# For one run, with -e. Users whose kubeconfig and registry password are replaced.
users_new_credentials: []
# How much each user may store, such as 500Gi, unless they have a quota of their own. Empty means no limit.
users_default_quota: ""
# The size of a new user's claim. The built-in StorageClass goes by quotas instead.
users_volume_size: 1Ti
# The longest that a job may take to save when it is halted because its owner has lost access.
users_halt_grace_seconds: 120
# Ship NetworkPolicies that keep users' pods apart. The built-in network does not enforce them.
users_network_policies: true
