"""Ubuntu's part of a bundle, from a simulated archive on loopback: Debian's packages in Ubuntu's layout."""

import re
import shutil

import pytest

from jobkit_ops.bundle import debian, mirrors, ubuntu
from jobkit_ops.lab import requirements
from jobkit_ops.system import OpsError
from tests.support import cannot_run, run
from tests.upstream import Upstream, make_deb, sha256

pytestmark = pytest.mark.slow


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Only the updates have buildx, and only the security updates have containerd's fix."""
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    suites = {
        "noble": debian.gathered(),
        "noble-updates": tmp_path / "updates",
        "noble-security": tmp_path / "security",
    }
    make_deb(suites["noble-updates"], "docker-buildx", "99")
    make_deb(suites["noble-security"], "containerd", "99.0.0")
    debian.write_index(suites["noble-updates"])
    debian.write_index(suites["noble-security"])
    gpg = ("gpg", "--homedir", tmp_path, "--batch", "--passphrase=")
    with Upstream() as upstream:
        try:
            run(*gpg, "--quick-generate-key", "Stand-in", "rsa2048")
            for suite, folder in suites.items():
                upstream.files |= {f"/pool/{deb.name}": deb.read_bytes() for deb in folder.glob("packages/*.deb")}
                index = (folder / "packages/Packages").read_bytes().replace(b"Filename: ./", b"Filename: pool/")
                release = f"Suite: {suite}\nCodename: noble\nDate: Thu, 25 Apr 2024 15:10:33 UTC\nSHA256:\n"
                for component, content in {"main": index, "universe": b""}.items():
                    upstream.files[f"/dists/{suite}/{component}/binary-amd64/Packages"] = content
                    release += f" {sha256(content)} {len(content)} {component}/binary-amd64/Packages\n"
                upstream.files[f"/dists/{suite}/InRelease"] = run(*gpg, "--clear-sign", stdin=release).stdout.encode()
            upstream.files["/project/ubuntu-archive-keyring.gpg"] = run(*gpg, "--armor", "--export").stdout.encode()
            upstream.key = re.search(r"fpr:+(\w+)", run(*gpg, "--list-keys", "--with-colons").stdout)[1]
        finally:
            run("gpgconf", "--homedir", tmp_path, "--kill", "gpg-agent")
        monkeypatch.setattr(ubuntu, "INSTALLED_KEYRING", tmp_path / "ubuntu-archive-keyring.gpg")
        monkeypatch.setenv(mirrors.VARIABLE, f"ubuntu={upstream.url}")
        monkeypatch.setenv("JOBKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield upstream
    shutil.rmtree(tmp_path / "cache")


def test_it_is_built_without_ubuntus_packages_on_this_machine_and_a_mirror_gives_its_updates(archive, monkeypatch):
    with pytest.raises(OpsError, match="lacks Ubuntu's key"):
        debian.gathered("ubuntu-24.04")
    monkeypatch.setitem(ubuntu.UBUNTU, "key", archive.key)
    versions = debian.versions_in(debian.gathered("ubuntu-24.04"))
    assert (versions["docker-buildx"], versions["containerd"]) == ("99", "99.0.0")
    assert "xfsprogs" in versions
