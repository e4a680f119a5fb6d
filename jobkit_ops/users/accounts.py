"""The resource Account: what the portal and the directory have decided about a user, beside the inventory."""

from enum import StrEnum

from msgspec import field

from jobkit.model import API_VERSION, Json
from jobkit.model.fields import ApiStruct

KIND, ACCOUNTS = "Account", f"/apis/{API_VERSION}/accounts"


class Origin(StrEnum):
    # Such an account only amends the inventory's entry, and means nothing without that.
    INVENTORY = "inventory"
    PORTAL = "portal"
    DIRECTORY = "directory"


class Access(StrEnum):
    ACTIVE = "Active"
    # The directory no longer vouches for the user. They can do nothing until they sign in again, and their jobs run on.
    LOCKED = "Locked"
    REMOVED = "Removed"


class Identity(ApiStruct):
    """A person in a directory. Only `source` and `id` say who that is, because names change hands."""

    source: str
    id: str
    login: str
    groups: list[str] = field(default_factory=list)
    valid_until: float = 0
    # The directory has said that this person is deleted or disabled.
    gone: bool = False


class AccountSpec(ApiStruct):
    origin: Origin
    # An administrator has given these.
    groups: list[str] = field(default_factory=list)
    identity: Identity | None = None
    removed_by: str = ""
    # A higher number asks for all of the user's credentials to be replaced.
    renewal: int = 0


class AccountStatus(ApiStruct):
    # The cluster's objects give this access now.
    access: Access | None = None
    message: str = ""
    renewal: int = 0
    # With the uid of its namespace, an account can never pass to a later user of the same name.
    namespace: str = ""


class Metadata(ApiStruct):
    name: str
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str = ""


class Account(ApiStruct):
    metadata: Metadata
    spec: AccountSpec
    status: AccountStatus = field(default_factory=AccountStatus)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def path(self) -> str:
        return f"{ACCOUNTS}/{self.name}"

    @property
    def resource(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": KIND, **self.to_json()}
