"""What a restore goes by when release 0.1.0 has left no record of valid credentials."""

import base64
import json

from jobkit_ops.maintenance.credentials import RECORD, Record
from jobkit_ops.users import record
from tests.control_host import write


class Snapshot(dict):
    def read(self, prefix):
        return {key: value for key, value in self.items() if key.startswith(prefix)}

    def names(self, prefix):
        return [key for key in self if key.startswith(prefix)]

    def delete(self, key):
        self.pop(key, None)


def snapshot(*names):
    kinds = ("namespaces/user-{}", "serviceaccounts/user-{}/jobkit-user", "rolebindings/user-{}/jobkit-user")
    return Snapshot({f"/registry/{kind.format(name)}": f"uid-of-{name}".encode() for name in names for kind in kinds})


def kubeconfig(uid):
    claims = base64.urlsafe_b64encode(json.dumps({record.ACCOUNT_CLAIM: uid}).encode()).decode().rstrip("=")
    return f"users:\n  - user:\n      token: header.{claims}.signature\n"


def test_the_operators_kubeconfigs_stand_in_for_a_record(tmp_path):
    for name, text in {"ada": kubeconfig("uid-of-ada"), "bo": kubeconfig("later"), "cy": "cut sh"}.items():
        write(tmp_path / f"users/{name}.kubeconfig", text)
    database = snapshot("ada", "bo", "cy", "di")
    report = Record(**record.from_state(tmp_path)).revoke_others(database)
    assert "New credentials: bo, cy." in report and "locked out: di." in report
    assert list(database.read("/registry/serviceaccounts")) == ["/registry/serviceaccounts/user-ada/jobkit-user"]

    write(tmp_path / RECORD, json.dumps({"written": 1, "users": {}}))
    assert record.from_state(tmp_path) == {"written": 1, "users": {}}


def test_with_nothing_to_go_by_everyone_gets_new_credentials_and_keeps_their_things(tmp_path):
    database = snapshot("ada")
    Record(**record.from_state(tmp_path)).revoke_others(database)
    assert list(database) == ["/registry/namespaces/user-ada", "/registry/rolebindings/user-ada/jobkit-user"]
