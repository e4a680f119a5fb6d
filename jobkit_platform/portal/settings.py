"""The portal's settings, as its chart writes them."""

import msgspec


class LdapSettings(msgspec.Struct):
    url: list[str]
    user_base: str
    group_base: str
    user_filter: str
    login_attributes: list[str]
    bind_dn: str
    bind_password: str
    ca: str


class OidcSettings(msgspec.Struct):
    issuer: str
    client_id: str
    client_secret: str
    title: str
    scopes: list[str]
    groups_claim: str
    groups_from: str
    graph_url: str
    ca: str


class Settings(msgspec.Struct, rename="camel"):
    api_url: str
    session_seconds: int
    login_seconds: int
    recheck_seconds: int
    trust_seconds: int
    ldap: LdapSettings | None = None
    oidc: OidcSettings | None = None
    # These differ only where the portal runs outside its image.
    host: str = "0.0.0.0"
    port: int = 8080
    apps_port: int = 8081
    xterm_folder: str = "/opt/jobkit/xterm"
