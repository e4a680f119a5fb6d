# The platform image from the bundle.
image: ""
storageClass: ""
volumeSize: 1Ti
registryHost: ""
# Name -> virtualClusters ("*" for all), elastic, volumes, and those that are readOnlyVolumes and defaultVolumes.
users: {}
# Name -> their registry password, from which their file service's token is derived.
secrets: {}
# Shared data volumes: name -> the source of a PersistentVolume, such as {hostPath: {path: /data, type: Directory}}.
volumes: {}
networkPolicies: true
# The ports, in rising order, that the NetworkPolicies close outside a user's own pods.
closedPorts: []
