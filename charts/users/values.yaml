# The platform image from the bundle.
image: ""
storageClass: ""
volumeSize: 1Ti
registryHost: ""
# Each has a name and a secret: their registry password, from which their file service's token is derived.
users: []
