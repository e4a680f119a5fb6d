---
argument_specs:
  main:
    short_description: Install the web portal, and the program that sets up its users
    options:
      portal_ldap:
        description: An LDAP directory that people sign in with. See docs/signing-in.md.
        type: dict
      portal_oidc:
        description: An OpenID Connect provider that people sign in with. See docs/signing-in.md.
        type: dict
      portal_session_hours:
        description: How long a browser stays signed in.
        type: int
      portal_login_days:
        description: How long the credential from `jobkit login` lasts.
        type: int
      portal_recheck_seconds:
        description: How often the directory is asked about each of its users.
        type: int
      portal_trust_hours:
        description: How long a user keeps access while the directory cannot be asked about them.
        type: int
