# The platform image from the bundle.
image: ""
# A folder on the shared mount, with the same path on every host.
folder: ""
className: jobkit-shared
defaultClass: true
# What deleting a claim does with its data: archive or delete.
onDelete: archive
