import pytest
import yaml

from jobkit.errors import InvalidJob
from jobkit_transfer.signing_in import KubeconfigFile, Login

CREDENTIAL = {"server": "https://head.test:6443", "ca": "PEM", "user": "ada", "token": "first"}
OTHERS = "kind: Config\ncurrent-context: büro\nusers: null\ncontexts:\n- name: büro\n  context: {cluster: own}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_login_replaces_only_the_last_one_for_that_cluster(tmp_path, encoding):
    (real := tmp_path / "real").write_text(OTHERS, encoding, newline="\r\n")
    (link := tmp_path / "config").symlink_to(real)
    for token in ("first", "second"):
        KubeconfigFile(str(link)).add(CREDENTIAL | {"token": token})
    document = yaml.safe_load(real.read_text())
    assert [context["name"] for context in document["contexts"]] == ["büro", document["current-context"]]
    assert ([user["user"] for user in document["users"]], link.is_symlink()) == ([{"token": "second"}], True)


@pytest.mark.parametrize("text", ["name: job", "[1, 2]", "clusters: [", "clusters: [plain]"])
def test_a_file_that_is_no_kubeconfig_is_left_alone(tmp_path, text):
    (file := tmp_path / "config").write_text(text)
    with pytest.raises(InvalidJob, match="is no kubeconfig"):
        KubeconfigFile(str(file))


def test_an_address_is_taken_as_people_paste_it_but_never_without_tls():
    assert {Login(it, None).url for it in ("head:30444", " https://head:30444/jobs?q=a ")} == {"https://head:30444"}
    with pytest.raises(InvalidJob, match="https://HOST:PORT"):
        Login("http://head:30444", None)
