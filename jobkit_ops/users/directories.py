"""Checks the operator's settings for signing in, and turns them into the portal's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from jobkit.errors import JobkitError
from jobkit.model import Json
from jobkit.text import read_text
from jobkit_ops.users import grouplist
from jobkit_ops.users.settings import Settings, Several, matching, parse

DISCOVERY = "/.well-known/openid-configuration"
Https = Annotated[str, matching(r"https://\S+", "the provider's address. Start it with https://")]


class Ldap(Settings):
    url: Several[Annotated[str, matching(r"ldaps?://[^\s/]+/?", "an LDAP server. Write it as ldaps://HOST[:PORT]")]]
    user_base: str
    group_base: str = ""
    user_filter: Annotated[str, matching(r"\(.+\)", "a filter. Put it in parentheses")] = "(objectClass=*)"
    login_attributes: Several[str] = Field(["uid", "sAMAccountName", "userPrincipalName"])
    bind_dn: str = ""
    bind_password: str = ""
    ca_file: str = ""

    @model_validator(mode="after")
    def _whole_login(self) -> "Ldap":
        if not (self.url and self.login_attributes):
            raise ValueError("url and login_attributes cannot be empty.")
        if bool(self.bind_dn) != bool(self.bind_password):
            raise ValueError("give both bind_dn and bind_password, or neither for an anonymous search.")
        return self


class Oidc(Settings):
    issuer: Https
    client_id: str
    client_secret: str = ""
    title: str = "your organisation"
    scopes: Several[str] = Field([])
    groups_claim: str = "groups"
    groups_from: Annotated[str, matching("claim|graph", "a source of groups. Write claim or graph")] = "claim"
    graph_url: Https = "https://graph.microsoft.com"
    ca_file: str = ""


class Azure(Settings):
    """OpenPAI's section `AAD`."""

    model_config = ConfigDict(extra="allow")

    well_known_url: Https = Field(alias="wellKnownURL")
    tenant_id: str = Field("", alias="tenantID")
    client_id: str = Field(alias="clientID")
    client_secret: str = Field(alias="clientSecret")

    def as_oidc(self) -> Oidc:
        issuer = self.well_known_url.replace("{tenant}", self.tenant_id).removesuffix(DISCOVERY)
        login = {"client_id": self.client_id, "client_secret": self.client_secret}
        # OpenPAI's application has consent for just these.
        groups = {"groups_from": "graph", "scopes": ["profile", "offline_access", "User.Read", "Directory.Read.All"]}
        return Oidc.model_validate({"issuer": issuer, "title": "Microsoft", **groups, **login})


def plan(inventory: Mapping[str, Any]) -> Json:
    """Return `ldap` and `oidc` for __portal_inventory of roles/portal. They mean nothing unless `problems` is empty."""
    folder, problems, warnings = Path(inventory["inventory_dir"]), list[str](), list[str]()
    found: dict[Literal["ldap", "oidc"], Json] = {}

    def checked(model: type[Ldap | Oidc | Azure], where: str, given: object) -> None:
        settings, faults = parse(model, given)
        if model is Azure:  # The file may be here only for its groups, with its secrets taken out.
            warnings.extend(f"{where}: {text} Until then nobody can sign in with it." for _, text in faults)
        else:
            problems.extend(f"{where}: {text}" for _, text in faults)
        if settings:
            values = (settings.as_oidc() if isinstance(settings, Azure) else settings).model_dump()
            file = values.pop("ca_file")
            values["ca"] = read_text(folder / Path(file).expanduser()) if file else ""
            if file and "-----BEGIN CERTIFICATE-----" not in values["ca"]:
                problems.append(f"{where}: {file} has no certificate in PEM. Convert it with `openssl x509`.")
            found["ldap" if model is Ldap else "oidc"] = values

    try:
        if inventory["ldap"]:
            checked(Ldap, "portal_ldap", inventory["ldap"])
        if inventory["oidc"]:
            checked(Oidc, "portal_oidc", inventory["oidc"])
        elif file := inventory["grouplist_file"]:
            azure = grouplist.azure_settings(folder / Path(file).expanduser())
            if azure is not None:
                checked(Azure, f"{file}, under AAD", azure)
    except JobkitError as error:
        problems.append(str(error))
    return {"problems": problems, "warnings": warnings, "directories": found}
