"""jobkit-maintenance, on a control host that is a folder. tests/lab and tests/slow run it on real ones."""

import time
from dataclasses import replace

import pytest

from jobkit_ops.maintenance import certificates, images
from jobkit_ops.maintenance.host import DAY
from jobkit_ops.versions import upgrade_obstacle
from tests.control_host import REGISTRY, add_image, installed_host, write
from tests.support import run


@pytest.fixture
def host(tmp_path):
    return installed_host(tmp_path)


def test_the_clean_up_takes_only_what_nothing_needs(host):
    halted = add_image(host, "users/demo/model")
    add_image(host, "users/demo/queued", "0123456789ab")
    part = add_image(host, "users/demo/multi")
    add_image(host, "users/demo/multi", "v2", parts=[part])
    add_image(host, "platform/etcd", "3.6")
    add_image(host, "platform/etcd", "3.5")
    add_image(host, "platform/extra", "1.0")
    add_image(host, "users/demo/built", "ba9876543210")
    add_image(host, "former/ada/20260101-000000/built", "ba9876543210")
    overwritten = add_image(host, "users/demo/model")
    jobs = [
        {"status": {"phase": "Halted", "images": {"image": {"image": f"{REGISTRY}/users/demo/model@sha256:{halted}"}}}},
        {"spec": {"roles": [{"containers": [{"image": "192.0.2.10:5000/users/demo/queued:0123456789ab"}]}]}},
    ]
    rules = images.Rules(keep_days=30, named_too=False, platform=[f"{REGISTRY}/platform/etcd:3.6"], always_keep=[])

    def unneeded(days_later, **changes):
        in_use, now = list(images.references_in(jobs)), time.time() + days_later * DAY
        return images.unneeded(host, in_use, replace(rules, **changes), now)

    assert unneeded(29) == []
    expected = {"platform/etcd:3.5", "users/demo/built:ba9876543210", f"users/demo/model@{overwritten[:12]}"}
    assert set(map(str, unneeded(31))) == expected
    named = unneeded(31, named_too=True, always_keep=[f"{REGISTRY}/users/demo/first:v1"])
    assert set(map(str, named)) - expected == {
        "platform/extra:1.0",
        "users/demo/multi:v2",
        f"users/demo/multi@{part[:12]}",
    }

    everything = set(map(str, images.stored(host)))
    for image in unneeded(31):
        images.forget(host, image)
    assert set(map(str, images.stored(host))) == everything - expected


def test_a_certificate_is_due_when_it_expires_soon_and_keeps_its_names_when_signed_again(host):
    authority, certificate = host.root / certificates.REGISTRY_AUTHORITY, host.root / certificates.REGISTRY
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    run(*new, "-subj", "/CN=ca", "-days", "999", "-keyout", authority.with_suffix(".key"), "-out", authority)
    signed = ["-CA", authority, "-CAkey", authority.with_suffix(".key"), "-addext", "subjectAltName=IP:192.0.2.10"]
    run(
        *new,
        "-subj",
        "/CN=registry",
        "-days",
        "5",
        *signed,
        "-keyout",
        certificate.with_suffix(".key"),
        "-out",
        certificate,
    )
    describe = ["openssl", "x509", "-in", certificate, "-noout", "-subject", "-pubkey", "-ext", "subjectAltName"]
    before = run(*describe).stdout

    assert "registry: would be renewed, 5 days" in certificates.renew(host, 90, 825, dry_run=True).message
    certificates.sign_again(certificate, authority, 825)
    assert "registry: not due, 825 days" in certificates.renew(host, 90, 825, dry_run=True).message
    assert run(*describe).stdout == before and "192.0.2.10" in before

    write(host.root / "var/lib/jobkit/renewing-registry", "")
    assert certificates.renew(host, 90, 825, dry_run=True).changed, "an interrupted renewal is taken up again"


@pytest.mark.parametrize(
    ("bundle", "obstacle"),
    [
        ("v1.33.4", None),
        ("v1.33.10", None),
        ("v1.34.0", None),
        ("v1.35.0", "Upgrade to 1.34 first"),
        ("v1.33.3", "cannot be downgraded"),
        ("v1.9.9", "cannot be downgraded"),
    ],
)
def test_an_upgrade_moves_one_minor_version_at_most(bundle, obstacle):
    found = upgrade_obstacle("v1.33.4", bundle)
    assert obstacle in found if obstacle else found == ""
