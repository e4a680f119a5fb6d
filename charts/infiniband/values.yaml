# The platform image from the bundle.
image: ""
