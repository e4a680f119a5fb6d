"""Backups, their key and their copy, on a control host that is a folder. age and sftp are the real programs."""

import json
import runpy
import shutil
import stat
import tarfile
import time
from contextlib import suppress
from dataclasses import replace

import pyrage
import pytest
from pyrage import x25519

from jobkit.errors import JobkitError
from jobkit_ops.cluster import backup_key
from jobkit_ops.maintenance import backups, copies, credentials, plain_backups
from jobkit_ops.maintenance.credentials import Record
from jobkit_ops.maintenance.host import DAY, Failure
from tests.control_host import (
    KEY,
    PUBLIC_KEY,
    RECORD,
    add_blob,
    bare_copy_of,
    choose,
    contents,
    installed_host,
    readable,
    restore,
    write,
)
from tests.support import PROJECT

OTHER = x25519.Identity.generate()


@pytest.fixture
def host(tmp_path):
    return installed_host(tmp_path)


def layer(host, blob):
    return host.backup_dir / backups.layer_path(blob, PUBLIC_KEY)


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "copy").mkdir()
    return copies.CopyHost("gpu1", ("-D", f"/usr/lib/openssh/sftp-server -d {tmp_path}/copy"))


@pytest.fixture(autouse=True)
def _any_disk_has_room(monkeypatch):
    monkeypatch.setattr(copies, "RESERVED_BYTES", 0)


@pytest.fixture
def back_up(host, monkeypatch):
    """Each backup is made a day after the one before."""
    days, gmtime = iter(range(1, 100)), time.gmtime
    monkeypatch.setattr(time, "gmtime", lambda: gmtime(next(days) * DAY))

    def back_up(keep=5, save=lambda _, target: target.write_text("snapshot"), public_key=PUBLIC_KEY):
        return backups.create(host, keep, public_key, save)

    return back_up


def test_a_backup_restores_keys_and_images_onto_a_bare_host(host, back_up, tmp_path):
    write(host.registry_store / "repositories/users/demo/first/_uploads/1/data", "half a push")
    back_up()
    new = bare_copy_of(host, tmp_path)
    restore(new)
    original = contents(host.root).items()
    assert contents(new.root) == {n: c for n, c in original if "_uploads" not in n and "apiserver.yaml" not in n}
    assert {stat.S_IMODE(file.stat().st_mode) for file in choose(new).folder.iterdir()} == {0o600}


def test_layers_are_saved_once_and_go_with_the_last_backup_that_has_them(host, back_up):
    old = add_blob(host, "x" * 2_000_000)
    assert "2.0 MB of new" in back_up(keep=2).message
    assert "0.0 MB of new" in back_up(keep=2).message
    shutil.rmtree(host.blob(old).parent)
    back_up(keep=2)
    assert backups.names(host) == ["19700103T000000Z", "19700104T000000Z"]
    assert layer(host, old).exists()
    back_up(keep=2)
    assert not layer(host, old).exists()


def test_a_failed_backup_costs_no_earlier_one(host, back_up):
    def no_etcd(*_):
        raise Failure("etcd is down")

    back_up(keep=1)
    with pytest.raises(Failure, match="etcd is down"):
        back_up(keep=1, save=no_etcd)
    assert choose(host, "latest", "v1.33.4").folder.name == "19700102T000000Z"


def test_no_backup_is_written_under_a_lost_mount(host, back_up):
    host.backup_dir.rmdir()
    with pytest.raises(Failure, match="Mount its file system"):
        back_up()
    assert not host.backup_dir.exists()


def test_a_backup_that_does_not_suit_is_refused_with_the_way_out(host, back_up):
    with pytest.raises(Failure, match="There is no backup in"):
        choose(host, "latest", "v1.33.4")
    back_up()
    back_up()
    with pytest.raises(Failure, match="Choose from: 19700102T000000Z, 19700103T000000Z"):
        choose(host, "../etc", "v1.33.4")
    with pytest.raises(
        Failure, match=r"is of Kubernetes v1\.33\.4, and the bundle has v1\.33\.9.*--kubernetes 1\.33\.4"
    ):
        choose(host, "latest", "v1.33.9")
    with pytest.raises(Failure, match="is of head"):
        choose(replace(host, name="other"), "latest", "v1.33.4")
    (host.backup_dir / "19700103T000000Z/etcd.db.age").write_text("cut short")
    with pytest.raises(Failure, match=r"etcd\.db\.age differs .* Choose another: 19700102T000000Z"):
        choose(host, "latest", "v1.33.4")


def test_a_damaged_layer_is_named_and_the_rest_is_restored(host, back_up, tmp_path):
    bad, good = add_blob(host, "bad"), add_blob(host, "good")
    back_up()
    layer(host, bad).write_text("rot")
    new = bare_copy_of(host, tmp_path)
    assert bad[:12] in restore(new).message
    assert (new.blob(bad).exists(), new.blob(good).exists()) == (False, True)


def test_nothing_in_the_folder_can_be_read_without_the_key_even_during_a_backup(host, back_up):
    def save(_, target):
        target.write_text("planted in etcd")
        assert not readable(host.backup_dir, "planted")

    blob = add_blob(host, "planted in an image")
    back_up(save=save)
    assert readable(host.backup_dir, "planted", "ca.key", "users/demo") == []
    assert readable(host.root, "planted in etcd") == []
    assert pyrage.decrypt(layer(host, blob).read_bytes(), [x25519.Identity.from_str(KEY)]) == b"planted in an image"


def test_a_layer_is_saved_again_if_it_was_cut_short_and_never_if_it_is_damaged(host, back_up):
    cut, rotten = add_blob(host, "x" * 2_000_000), add_blob(host, "sound")
    host.blob(rotten).write_text("rotten")
    assert rotten[:12] in back_up().message and not layer(host, rotten).exists()
    layer(host, cut).write_text("cut")
    assert "2.0 MB of new" in back_up().message


@pytest.mark.parametrize(
    ("key", "cause"), [("", "there is no key"), (str(OTHER), "another key")], ids=["none", "other"]
)
def test_a_backup_is_refused_without_its_key(host, back_up, key, cause):
    back_up()
    with pytest.raises(Failure, match=f"{cause}.*{PUBLIC_KEY}"):
        choose(host, key=key)


def test_after_a_change_of_key_each_backup_is_whole_under_its_own(host, back_up, tmp_path):
    back_up()
    back_up(public_key=str(OTHER.to_public()))
    new = bare_copy_of(host, tmp_path)
    for name, key in zip(backups.names(host), (KEY, str(OTHER)), strict=True):
        shutil.rmtree(new.registry_store, ignore_errors=True)
        assert "Left out" not in restore(new, name=name, key=key).message


def test_a_key_is_made_once_and_never_over_backups_that_need_another(tmp_path):
    file = tmp_path / "state/backup.key"
    with pytest.raises(JobkitError, match=r"There is no key at .*maintenance_new_backup_key"):
        backup_key.choose(file, PUBLIC_KEY, may_change=False)
    assert backup_key.choose(file, "", may_change=False, dry_run=True)[1] and not file.exists()
    public_key, made = backup_key.choose(file, "", may_change=False)
    assert made and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert backup_key.choose(file, public_key, may_change=False) == (public_key, False)
    with pytest.raises(JobkitError, match="is another key"):
        backup_key.choose(file, PUBLIC_KEY, may_change=False)
    assert backup_key.choose(file, PUBLIC_KEY, may_change=True) == (public_key, False)

    file.write_text(f"\ufeff{KEY}\r\n")
    assert backup_key.choose(file, PUBLIC_KEY, may_change=False) == (PUBLIC_KEY, False)
    file.write_text(KEY[:-1])
    with pytest.raises(JobkitError, match="is damaged"):
        backup_key.choose(file, "", may_change=True)
    assert file.read_text() == KEY[:-1]


@pytest.fixture
def old_host(host, tmp_path):
    """A bare host, with the backups that release 0.1.0 made."""
    with tarfile.open(PROJECT / "tests/stored/0.1.0/backups.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return replace(bare_copy_of(host, tmp_path), backup_dir=tmp_path / "backups")


@pytest.mark.parametrize("cut_off_at", range(6))
def test_plain_backups_are_encrypted_and_restore_wherever_that_is_cut_off(old_host, monkeypatch, cut_off_at):
    def fsync(_):
        if next(steps) == cut_off_at:
            raise KeyboardInterrupt

    def check_restore():
        shutil.rmtree(old_host.registry_store, ignore_errors=True)
        restore(old_host, kubernetes="v1.34.3")
        assert readable(old_host.registry_store / "blobs", "layer") and readable(old_host.root, "pki/ca.key")

    write(old_host.backup_dir / ".partial/etcd.db", "snapshot")
    steps = iter(range(99))
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr("os.fsync", fsync)
        plain_backups.encrypt(old_host, PUBLIC_KEY)
    check_restore()
    plain_backups.encrypt(old_host, PUBLIC_KEY)
    assert readable(old_host.backup_dir, "snapshot", "ca.key", "users/ada", "layer") == []
    assert not plain_backups.encrypt(old_host, PUBLIC_KEY).changed
    check_restore()


@pytest.mark.parametrize("file", ["etcd.db", "manifest.json"])
def test_a_damaged_plain_backup_is_encrypted_and_stays_damaged(old_host, file):
    next(old_host.backup_dir.glob(f"*/{file}")).write_text("cut short")
    plain_backups.encrypt(old_host, PUBLIC_KEY)
    assert readable(old_host.backup_dir, "ca.key") == []
    with pytest.raises(Failure, match="is damaged"):
        choose(old_host, kubernetes="v1.34.3")


def test_a_host_that_was_lost_with_its_backups_is_restored_from_the_copy(host, back_up, copy, tmp_path):
    back_up()
    blob = add_blob(host, "x" * 2_000_000)
    back_up()
    credentials.keep_newer(host.backup_dir / credentials.RECORD, RECORD)
    assert copies.send(host, copy, 5) > 2_000_000
    assert copies.send(host, copy, 5) == 0
    shutil.rmtree(host.backup_dir)
    host.backup_dir.mkdir()
    new = bare_copy_of(host, tmp_path)
    copies.send(new, copy, 5)

    with pytest.raises(Failure, match="Choose from: 19700102T000000Z, 19700103T000000Z"):
        copies.fetch(new, [copy], "19700101T000000Z")
    copies.fetch(new, [copy], "latest")
    assert "Left out" not in restore(new).message and new.blob(blob).stat().st_size == 2_000_000
    assert credentials.adopt_newest(new, {"written": 0, "users": {}}) == RECORD


def test_the_copy_mends_a_damaged_backup_and_keeps_as_many_as_the_control_host(host, back_up, copy, tmp_path):
    old = add_blob(host, "old")
    for _ in range(3):
        back_up(keep=2)
        copies.send(host, copy, 2)
        shutil.rmtree(host.blob(old).parent, ignore_errors=True)
    assert contents(tmp_path / "copy") == contents(host.backup_dir)
    assert not layer(host, old).exists()
    choose(host).part(backups.SNAPSHOT).write_text("rot")
    copies.fetch(host, [copy], "latest")
    assert choose(host).folder.name == "19700104T000000Z"


def test_a_copy_does_not_fill_its_hosts_disk_and_still_gets_the_database(host, back_up, copy, tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "RESERVED_BYTES", 2**60)
    back_up()
    with pytest.raises(Failure, match="gpu1 has no room"):
        copies.send(host, copy, 5)
    assert [path.name for path in (tmp_path / "copy").iterdir()] == backups.names(host)


def install_anew(host, authority="another authority"):
    """Give the host another cluster, with none of the first one's images."""
    write(host.kubernetes_dir / "pki/ca.crt", authority)
    shutil.rmtree(host.registry_store / "blobs", ignore_errors=True)


@pytest.mark.parametrize("only_on_the_copy", [False, True])
def test_a_new_installs_backups_never_push_out_the_old_clusters(host, back_up, copy, tmp_path, only_on_the_copy):
    old = add_blob(host, "the old cluster's")
    back_up(keep=1)
    copies.send(host, copy, 1)
    if only_on_the_copy:
        shutil.rmtree(host.backup_dir)
        host.backup_dir.mkdir()
    install_anew(host)
    passing = add_blob(host, "the new cluster's, for one night")
    for _ in range(3):
        back_up(keep=1)
        copies.send(host, copy, 1)
        shutil.rmtree(host.blob(passing).parent, ignore_errors=True)
    for folder in [tmp_path / "copy"] if only_on_the_copy else [tmp_path / "copy", host.backup_dir]:
        there = replace(host, backup_dir=folder)
        assert backups.names(there) == ["19700102T000000Z", "19700105T000000Z"]
        assert (layer(there, old).exists(), layer(there, passing).exists()) == (True, False)

    for folder in (host.backup_dir, tmp_path / "copy"):
        shutil.rmtree(folder / "19700102T000000Z", ignore_errors=True)
    back_up(keep=1)
    copies.send(host, copy, 1)
    assert not list(tmp_path.glob(f"*/layers-*/{old}*"))


def test_a_backup_of_an_earlier_release_is_kept_since_it_may_be_another_clusters(host, back_up, tmp_path):
    with tarfile.open(PROJECT / "tests/stored/0.2.0/backups.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = contents(tmp_path / "backups")
    shutil.copytree(tmp_path / "backups", host.backup_dir, dirs_exist_ok=True)
    back_up(keep=1)
    assert stored.items() <= contents(host.backup_dir).items()


def test_the_latest_backup_is_the_hosts_own_clusters_if_it_has_one(host, back_up, copy, tmp_path):
    first = (host.kubernetes_dir / "pki/ca.crt").read_text()
    back_up()
    install_anew(host)
    assert choose(host).folder.name == "19700102T000000Z"
    back_up()
    copies.send(host, copy, 5)
    assert choose(bare_copy_of(host, tmp_path)).folder.name == "19700103T000000Z"

    install_anew(host, first)
    shutil.rmtree(host.backup_dir / "19700102T000000Z")
    copies.fetch(host, [copy], "latest")
    assert choose(host).folder.name == "19700102T000000Z"
    assert backups.listing(host).splitlines() == ["19700102T000000Z", "19700103T000000Z  another cluster's"]


def test_a_plain_backup_is_never_copied(old_host, copy, tmp_path):
    assert (copies.send(old_host, copy, 5), contents(tmp_path / "copy")) == (0, {})


def test_a_password_that_is_not_on_the_newest_record_is_not_restored(host, back_up, tmp_path):
    for name in ("_admin", "replaced", "removed"):
        write(host.root / backups.ACCOUNTS / name, backups.ACCOUNTS)
    back_up()
    stale = {"written": 1, "users": dict.fromkeys(("file", "replaced", "removed"), RECORD.users["file"])}
    newest = Record(2, RECORD.users | {"replaced": {"password": "another"}})
    write(host.backup_dir / credentials.RECORD, json.dumps(vars(newest)))
    new = bare_copy_of(host, tmp_path)
    restore(new, credentials.adopt_newest(new, stale))
    assert set(contents(new.root / backups.ACCOUNTS)) == {"_admin", "file"}


def test_the_doctor_takes_no_other_clusters_backup_for_this_ones(host, back_up):
    own_backups = runpy.run_path(PROJECT / "plugins/modules/host_health.py")["own_backups"]
    back_up()
    install_anew(host)
    back_up()
    files = "\n".join(str(path.relative_to(host.backup_dir)) for path in host.backup_dir.rglob("*"))
    assert own_backups(files, host.kubernetes_dir / "pki/ca.crt") == ["19700103T000000Z"]
