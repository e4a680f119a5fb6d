---
# An LDAP directory that people sign in with. See docs/signing-in.md.
portal_ldap: {}
# An OpenID Connect provider that people sign in with. See docs/signing-in.md.
portal_oidc: {}
# How long a browser stays signed in.
portal_session_hours: 12
# How long the credential from `jobkit login` lasts.
portal_login_days: 30
# How often the directory is asked about each of its users.
portal_recheck_seconds: 600
# How long a user keeps access while the directory cannot be asked about them.
portal_trust_hours: 24
