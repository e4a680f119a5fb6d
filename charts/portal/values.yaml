# The image portal from the bundle.
image: ""
# Without the web pages, the accounts that exist are still looked after.
web: true
# The control host's folders of registry passwords, and of the record of valid credentials.
passwordsDir: /etc/jobkit/registry/accounts
recordDir: /var/lib/jobkit
settings:
  # The address at which users' machines reach the API server.
  apiUrl: ""
  sessionSeconds: 43200
  loginSeconds: 2592000
  recheckSeconds: 600
  trustSeconds: 86400
# JSON with `ldap` and `oidc`, as jobkit_ops/users/directories.py writes them.
directories: "{}"
