"""Signs people in with an OpenID Connect provider, by the authorisation code flow with PKCE."""

import logging
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import requests
from authlib.integrations.requests_client import OAuth2Session, OAuthError
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from jobkit.errors import Forbidden, Unavailable
from jobkit.model import Json
from jobkit_ops.users.accounts import Identity
from jobkit_platform.portal.settings import OidcSettings

log = logging.getLogger(__name__)
SECONDS, CLOCK_SLACK_SECONDS = 15, 120
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
GOOGLE, MICROSOFT = "https://accounts.google.com", "https://login.microsoftonline."
OBJECT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


class Vouched(NamedTuple):
    identity: Identity
    refresh_token: str


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, OAuthError, JoseError, ValueError, LookupError, TypeError) as error:
        log.warning("The OpenID provider cannot be used: %r", error)
        if isinstance(error, OAuthError) and error.error == "invalid_grant":
            raise Forbidden("The provider does not vouch for this sign-in. Sign in again.") from error
        raise Unavailable(
            "The provider gave no answer that can be used. Your operator finds the cause in the portal's log."
        ) from error


class Oidc:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings, self.title = settings, settings.title
        self._verify: str | bool = True
        if settings.ca:
            with tempfile.NamedTemporaryFile("w", delete=False) as authority:
                authority.write(settings.ca)
            self._verify = authority.name

    def _get(self, url: str, token: Json | None = None) -> Json:
        headers = {"Authorization": f"Bearer {token['access_token']}"} if token else {}
        (reply := requests.get(url, headers=headers, verify=self._verify, timeout=SECONDS)).raise_for_status()
        return dict(reply.json())

    @cached_property
    def _provider(self) -> Json:
        return self._get(f"{self._settings.issuer.rstrip('/')}/.well-known/openid-configuration")

    @property
    def source(self) -> str:
        with _translating():
            return str(self._provider["issuer"])

    def _session(self, **options: Any) -> OAuth2Session:
        secret, methods = self._settings.client_secret, self._provider.get("token_endpoint_auth_methods_supported", [])
        method = "client_secret_post" if "client_secret_post" in methods else "client_secret_basic"
        options |= {"token_endpoint_auth_method": method if secret else "none", "default_timeout": SECONDS}
        return OAuth2Session(self._settings.client_id, secret or None, code_challenge_method="S256", **options)

    def begin(self, return_url: str) -> tuple[str, Json]:
        """Return where to send the browser, and what it must bring back."""
        kept = {name: secrets.token_urlsafe(36) for name in ("state", "nonce", "code_verifier")}
        with _translating():
            offered = {"offline_access", "groups"} & set(self._provider.get("scopes_supported", []))
            graph = ["User.Read"] if self.source.startswith(MICROSOFT) else []
            graph += ["GroupMember.Read.All"] if self._settings.groups_from == "graph" else []
            scopes = self._settings.scopes or ["profile", "email", *sorted(offered), *graph]
            # Google has its own way of asking for a refresh token.
            more = {"access_type": "offline", "prompt": "consent"} if self.source == GOOGLE else {}
            session = self._session(scope=list(dict.fromkeys(["openid", *scopes])), redirect_uri=return_url)
            return session.create_authorization_url(self._provider["authorization_endpoint"], **kept, **more)[0], kept

    def finish(self, return_url: str, code: str, kept: Json) -> Vouched:
        with _translating(), self._session(redirect_uri=return_url) as session:
            proof = {"grant_type": "authorization_code", "code": code, "code_verifier": kept["code_verifier"]}
            token = session.fetch_token(self._provider["token_endpoint"], verify=self._verify, **proof)
            claims = self._claims(token["id_token"], nonce={"essential": True, "value": kept["nonce"]})
            return self._vouched(claims, token)

    def look_up(self, identity: Identity, refresh_token: str, keep: Callable[[str], None]) -> Identity:
        """Raise Forbidden if the provider will no longer vouch for the person. It does not say why.

        `keep` gets the next refresh token at once, because the old one may be void even if all else fails.
        """
        with _translating(), self._session() as session:
            token = session.refresh_token(self._provider["token_endpoint"], refresh_token, verify=self._verify)
            keep(token.get("refresh_token", refresh_token))
            claims = self._claims(token["id_token"]) if "id_token" in token else {"sub": identity.id}
            if claims["sub"] != identity.id:
                raise ValueError("a refreshed token is for another subject")
            return self._vouched(claims, token).identity

    def _claims(self, id_token: str, **more: Json) -> Json:
        keys = KeySet.import_key_set({"keys": self._get(self._provider["jwks_uri"])["keys"]})
        claims = jwt.decode(id_token, keys, ALGORITHMS).claims
        wanted: Json = {"iss": {"value": self.source}, "aud": {"value": self._settings.client_id}, "sub": {}, "exp": {}}
        rules: Json = {name: rule | {"essential": True} for name, rule in wanted.items()} | more
        jwt.JWTClaimsRegistry(leeway=CLOCK_SLACK_SECONDS, **rules).validate(claims)
        if claims.get("azp", self._settings.client_id) != self._settings.client_id:
            raise ValueError("the token was issued to another client")
        return dict(claims)

    def _vouched(self, claims: Json, token: Json) -> Vouched:
        key, from_graph = self._settings.groups_claim, self._settings.groups_from == "graph"
        if key not in claims and "userinfo_endpoint" in self._provider:
            if (more := self._get(self._provider["userinfo_endpoint"], token))["sub"] != claims["sub"]:
                raise ValueError("the user's information is about another subject")
            claims = more | claims
        given = claims.get(key) or []
        # Entra ID leaves the claim out for someone who is in too many groups.
        listed = self._graph_groups(token) if from_graph or key in claims.get("_claim_names", {}) else given
        names = [listed] if isinstance(listed, str) else list(map(str, listed))
        # Keycloak writes a group as a path.
        names += [name[1:] for name in names if name.rfind("/") == 0]
        names = [name for name in names if not name.startswith(("email:", "domain:"))]
        names += [f"email:{claims['email']}"] if claims.get("email_verified") is True and "email" in claims else []
        names += [f"domain:{claims['hd']}"] if "hd" in claims else []
        login = next(str(claims[it]) for it in ("preferred_username", "upn", "email", "sub") if claims.get(it))
        return Vouched(
            Identity(self.source, str(claims["sub"]), login, sorted(set(names))), token.get("refresh_token", "")
        )

    def _graph_groups(self, token: Json) -> list[str]:
        """Return each group's id, and its mailNickname, which is what OpenPAI's externalName holds."""
        site = self._settings.graph_url.rstrip("/")
        names, url = [], f"{site}/v1.0/me/transitiveMemberOf?$select=id,mailNickname&$top=999"
        while url.startswith(f"{site}/"):
            page = self._get(url, token)
            # Any member may be allowed to make a group, and must not name it as another's id.
            nicknames = filter(None, (group.get("mailNickname") for group in page["value"]))
            names += [
                *(group["id"] for group in page["value"]),
                *(it for it in nicknames if not OBJECT_ID.fullmatch(it)),
            ]
            url = page.get("@odata.nextLink", "")
        return names
