# The device plugin's image from the bundle.
image: ""
