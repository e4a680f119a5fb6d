"""jobkit-maintenance, on a control host that is a folder. tests/lab and tests/slow run it on real ones."""

import hashlib
import json
import shutil
import stat
import time
from dataclasses import replace

import pytest

from jobkit_ops.maintenance import backups, certificates, images
from jobkit_ops.maintenance.host import DAY, Failure, Host
from jobkit_ops.versions import upgrade_obstacle
from tests.support import run

REGISTRY = "registry.jobkit.internal:5000"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_blob(host, text):
    checksum = hashlib.sha256(text.encode()).hexdigest()
    write(host.blob(checksum), text)
    return checksum


def add_image(host, repository, *tags, parts=()):
    content = {
        "annotations": [repository, *tags, time.monotonic()],
        "manifests": [{"digest": f"sha256:{p}"} for p in parts],
    }
    digest = add_blob(host, json.dumps(content))
    manifests = host.registry_store / "repositories" / repository / "_manifests"
    for link in (f"revisions/sha256/{digest}/link", *(f"tags/{tag}/current/link" for tag in tags)):
        write(manifests / link, f"sha256:{digest}")
    return digest


@pytest.fixture
def host(tmp_path):
    host = Host("head", "192.0.2.10", tmp_path / "backups", tmp_path / "root/registry", tmp_path / "root")
    host.backup_dir.mkdir()
    for name in backups.SECRET_FILES:
        write(host.root / name / "file" if name.startswith("etc/jobkit") else host.root / name, name)
    (host.kubernetes_dir / "pki/ca.key").chmod(0o600)
    write(host.kubernetes_dir / "manifests/kube-apiserver.yaml", f"    image: {REGISTRY}/kube-apiserver:v1.33.4\n")
    add_image(host, "users/demo/first", "v1")
    return host


@pytest.fixture
def back_up(host, monkeypatch):
    """Each backup is made a day after the one before."""
    days, gmtime = iter(range(1, 100)), time.gmtime
    monkeypatch.setattr(time, "gmtime", lambda: gmtime(next(days) * DAY))
    return lambda keep=5, save=lambda _, target: target.write_text("snapshot"): backups.create(host, keep, save)


def contents(root):
    return {str(p.relative_to(root)): (p.read_bytes(), p.stat().st_mode) for p in root.rglob("*") if p.is_file()}


def bare_copy_of(host, tmp_path):
    (tmp_path / "new/registry").mkdir(parents=True)
    return replace(host, root=tmp_path / "new", registry_data_dir=tmp_path / "new/registry")


def test_a_backup_restores_keys_and_images_onto_a_bare_host(host, back_up, tmp_path):
    write(host.registry_store / "repositories/users/demo/first/_uploads/1/data", "half a push")
    back_up()
    new = bare_copy_of(host, tmp_path)
    backup = backups.choose(new, "latest", "v1.33.4")
    backups.restore_files(new, backup)
    original = contents(host.root).items()
    assert contents(new.root) == {n: c for n, c in original if "_uploads" not in n and "apiserver.yaml" not in n}
    assert {stat.S_IMODE(file.stat().st_mode) for file in backup.folder.iterdir()} == {0o600}


def test_layers_are_saved_once_and_go_with_the_last_backup_that_has_them(host, back_up):
    old = add_blob(host, "x" * 2_000_000)
    assert "2.0 MB of new" in back_up(keep=2).message
    assert "0.0 MB of new" in back_up(keep=2).message
    shutil.rmtree(host.blob(old).parent)
    back_up(keep=2)
    assert backups.names(host) == ["19700103T000000Z", "19700104T000000Z"]
    assert (host.backup_dir / "blobs" / old).exists()
    back_up(keep=2)
    assert not (host.backup_dir / "blobs" / old).exists()


def test_a_failed_backup_costs_no_earlier_one(host, back_up):
    def no_etcd(*_):
        raise Failure("etcd is down")

    back_up(keep=1)
    with pytest.raises(Failure, match="etcd is down"):
        back_up(keep=1, save=no_etcd)
    assert backups.choose(host, "latest", "v1.33.4").folder.name == "19700102T000000Z"


def test_no_backup_is_written_under_a_lost_mount(host, back_up):
    host.backup_dir.rmdir()
    with pytest.raises(Failure, match="Mount its file system"):
        back_up()
    assert not host.backup_dir.exists()


def test_a_backup_that_does_not_suit_is_refused_with_the_way_out(host, back_up):
    with pytest.raises(Failure, match="There is no backup in"):
        backups.choose(host, "latest", "v1.33.4")
    back_up()
    back_up()
    with pytest.raises(Failure, match="Choose from: 19700102T000000Z, 19700103T000000Z"):
        backups.choose(host, "../etc", "v1.33.4")
    with pytest.raises(
        Failure, match=r"is of Kubernetes v1\.33\.4, and the bundle has v1\.33\.9.*--kubernetes 1\.33\.4"
    ):
        backups.choose(host, "latest", "v1.33.9")
    with pytest.raises(Failure, match="is of head"):
        backups.choose(replace(host, name="other"), "latest", "v1.33.4")
    (host.backup_dir / "19700103T000000Z/etcd.db").write_text("cut short")
    with pytest.raises(Failure, match=r"etcd\.db differs .* Choose another: 19700102T000000Z"):
        backups.choose(host, "latest", "v1.33.4")


def test_a_damaged_layer_is_named_and_the_rest_is_restored(host, back_up, tmp_path):
    bad, good = add_blob(host, "bad"), add_blob(host, "good")
    back_up()
    (host.backup_dir / "blobs" / bad).write_text("rot")
    new = bare_copy_of(host, tmp_path)
    assert bad[:12] in backups.restore_files(new, backups.choose(new, "latest", "v1.33.4")).message
    assert (new.blob(bad).exists(), new.blob(good).exists()) == (False, True)


def test_the_clean_up_takes_only_what_nothing_needs(host):
    halted = add_image(host, "users/demo/model")
    add_image(host, "users/demo/queued", "0123456789ab")
    part = add_image(host, "users/demo/multi")
    add_image(host, "users/demo/multi", "v2", parts=[part])
    add_image(host, "platform/etcd", "3.6")
    add_image(host, "platform/etcd", "3.5")
    add_image(host, "platform/extra", "1.0")
    add_image(host, "users/demo/built", "ba9876543210")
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
