import json

import pytest

from jobkit_ops.users import directories

LDAP = {"url": "ldaps://ldap.test", "user_base": "dc=test"}
OPENPAI = """
authentication:
  OIDC: true
  OIDC-type: AAD
  AAD:
    wellKnownURL: https://login.test/{tenant}/v2.0/.well-known/openid-configuration
    tenantID: our-tenant
    clientID: 12345
    clientSecret: hush
  group-manager:
    group-data-source: ms-graph
    grouplist:
      - {groupname: vision, externalName: cv-team}
"""


def plan(folder, **given):
    return directories.plan({"ldap": {}, "oidc": {}, "grouplist_file": "", "inventory_dir": folder} | given)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_openpais_settings_sign_people_in_with_graph(tmp_path, encoding):
    (tmp_path / "pai.yaml").write_text(OPENPAI, encoding, newline="\r\n")
    found = plan(tmp_path, grouplist_file="pai.yaml")["directories"]["oidc"]
    wanted = {"issuer": "https://login.test/our-tenant/v2.0", "client_id": "12345", "groups_from": "graph"}
    assert wanted.items() <= found.items()
    (tmp_path / "pai.yaml").write_text(OPENPAI.replace("OIDC: true", "OIDC: false"))
    assert plan(tmp_path, grouplist_file="pai.yaml") == {"problems": [], "warnings": [], "directories": {}}


def test_openpais_file_without_its_secret_still_gives_its_groups(tmp_path):
    (tmp_path / "pai.yaml").write_text(OPENPAI.replace("hush", ""))
    found = plan(tmp_path, grouplist_file="pai.yaml")
    assert (found["problems"], found["directories"]) == ([], {})
    assert "clientSecret is missing" in found["warnings"][0]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"ldap": LDAP | {"url": "ldap.test"}}, "Write it as ldaps://HOST[:PORT]"),
        ({"ldap": LDAP | {"url": []}}, "url"),
        ({"ldap": LDAP | {"bind_password": "hush"}}, "give both bind_dn and bind_password"),
        ({"ldap": LDAP | {"bind_pasword": "hush"}}, "Did you mean bind_password?"),
        ({"ldap": LDAP | {"ca_file": "missing.crt"}}, "Cannot read"),
        ({"ldap": LDAP | {"ca_file": "der.crt"}}, "has no certificate in PEM"),
        ({"oidc": {"issuer": "http://sso.test", "client_id": "a", "client_secret": "hush"}}, "Start it with https://"),
        ({"oidc": {"issuer": "https://sso.test"}}, "client_id is missing"),
    ],
)
def test_a_mistake_is_named_with_its_fix_and_without_the_password(tmp_path, given, problem):
    (tmp_path / "der.crt").write_bytes(b"0\x82\x03")
    problems = json.dumps(plan(tmp_path, **given)["problems"])
    assert problem in problems
    assert "hush" not in problems
