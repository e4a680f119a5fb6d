# The platform image from the bundle.
image: ""
storageClass: ""
volumeSize: 1Ti
registryHost: ""
# Name -> virtualClusters ("*" for all), elastic, volumes, and those that are readOnlyVolumes and defaultVolumes.
# A user who is `locked` has no rights for now, and an `administrator` manages the cluster in the portal.
users: {}
# Name -> their registry password, from which their file service's token is derived.
secrets: {}
# Shared data volumes: name -> the source of a PersistentVolume, such as {hostPath: {path: /data, type: Directory}}.
volumes: {}
# The inventory's users and groups, as in jobkit_ops/users/roster.py.
roster: {}
# The longest that a job may take to save when its owner has lost access.
haltGraceSeconds: 120
networkPolicies: true
# The ports, in rising order, that the NetworkPolicies close outside a user's own pods.
closedPorts: []
