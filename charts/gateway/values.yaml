# The image traefik from the bundle.
image: ""
# The platform image from the bundle, which writes the routes for Traefik.
routesImage: ""
nodePort: 30443
# The name or address, and the port, at which callers reach that node port.
host: ""
port: 30443
# A certificate for that host and its key, as PEM. Without them the chart makes its own.
certificate: ""
key: ""
# The portal's nodePort and port, and appsNodePort and appsPort for notebooks. Without them there is no route to it.
portal: {}
