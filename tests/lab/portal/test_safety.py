"""A second user sees and changes nothing of the first's, and whatever users write stays text."""

import io
import re
import subprocess
import tarfile
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
import requests

from jobkit.client import Client
from jobkit.formats import parse_flags
from jobkit_formats.services import model_server
from jobkit_platform.portal.pages import ROUTES
from tests.api.portal import works
from tests.lab.portal.visiting import gateway, visitor_for
from tests.support import PROGRAMS, eventually, refusal

MARKUP = """'"><evil onclick=x()>&amp;{{7*7}}"""
NAMED_FOLDER = f"portal-test/{MARKUP}"
PRIVATE = "only-for-demo"


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found |= {tag, *(name for name, _ in attributes)}


def check_inert(reply):
    assert reply.status_code < 500, reply.url
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    if "html" in reply.headers.get("Content-Type", ""):
        assert not Tags(reply.text).found & {"evil", "onclick"}, reply.url
        assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
    return reply


def put(visitor, path, data, **query):
    return visitor.request(
        "PUT", "/files/content", {"Accept": "application/json"}, params={"path": path, **query}, data=data
    )


@pytest.fixture
def folder(lab, visitor):
    put(visitor, "portal-test/.keep", b"", replace=1)
    yield "portal-test"
    lab.client.volume.delete("portal-test", force=True)


def requests_to_every_route(name, form):
    """Each is a method, an address and options."""
    for route in (
        it
        for it in ROUTES
        if it.path not in ("/sign-out", "/profile/revoke-all", "/apps/{kind:notebook|tensorboard|shell}")
    ):
        for verb in ("resume", "clone") if "{verb" in route.path else ("",):
            address = re.sub(r"\{.*?\}", name, re.sub(r"\{verb.*?\}", verb, route.path.replace("{user}", "demo")))
            for action in ("halt", "kill", "remove", "priority") if route.path.endswith("/jobs") else ("",):
                fields = form | {"action": action}
                yield route.method, address, {"params": fields} | ({} if route.method == "GET" else {"data": fields})


def test_a_second_user_sees_and_changes_nothing_on_any_route(lab, guest, visitor, folder):
    name = lab.submit("--no-code", "--cpus", "0.1", "--name", "victim", "--", f"echo {PRIVATE}; sleep 1000")
    lab.once_it_says(name, PRIVATE)
    put(visitor, f"{folder}/notes.png", PRIVATE.encode())
    assert PRIVATE in visitor.get(f"/jobs/{name}/logs").text
    before, other = lab.client.get(name), visitor_for(guest)
    session = re.search(r"session-\w+", visitor.get("/profile").text)[0]
    theirs = re.search(r"user-demo-jobkit-volume-\S+", lab.ssh("control1", "ls /mnt/shared/jobkit-volumes"))[0]
    for spelling, path in (
        (name, f"{folder}/notes.png"),
        (quote(f"../../user-demo/trainingjobs/{name}", ""), f"../{theirs}/{folder}/notes.png"),
    ):
        form = {"job": [name, f"demo/{name}"], "user": "demo", "namespace": "user-demo", "path": path, "confirmed": 1}
        form |= {"credential": session, "entry": "notes.png", "from-folder": path.rpartition("/")[0], "trial": 1}
        for method, address, options in requests_to_every_route(spelling, form):
            reply = check_inert(other.request(method, address, **options))
            assert PRIVATE not in reply.text, address
            assert f'href="/jobs/{name}"' not in reply.text, address
    assert "There is no job" in other.post("/apps/tensorboard", job=name).words
    assert other.get(f"{gateway(lab)['appsUrl']}/app/{name}/").status_code == 404
    assert lab.client.get(name).metadata.generation == before.metadata.generation
    assert (lab.client.volume.read(f"{folder}/notes.png"), visitor.user) == (PRIVATE.encode(), "demo")
    assert guest.client.jobs() == []


def test_markup_in_every_field_and_file_stays_text(lab, visitor, folder):
    for ending in ("", ".html", ".svg", ".png"):
        assert put(visitor, f"{NAMED_FOLDER}/{MARKUP}{ending}", MARKUP.encode()).ok
    fields = {"command": f"cat <<'END'\n{MARKUP} {{{{x}}}}\nEND\nexit 1".replace("{{7*7}}", ""), "cpus": "0.1"}
    fields |= {"name": "marked", "sweep": f"x={MARKUP[3:-12]}", "env": f"A={MARKUP[:-7]}", "do": "submit"}
    assert "Submitted marked" in check_inert(visitor.post("/submit", **fields)).words
    lab.client.wait("marked")
    for address in (
        "/jobs/marked",
        "/jobs/marked.0",
        "/jobs/marked.0/logs",
        "/jobs/marked.0/logs?q=EVIL",
        "/admin/jobs/demo/marked",
    ):
        assert "<evil onclick=x()>" in check_inert(visitor.get(address)).words, address
    names = (
        "q kind phase user task metric by next name command pasted login password code addresses job entry group "
        "credential from-folder job-file-name image vc cpus memory volume env sweep error ticket"
    )
    for path in (NAMED_FOLDER, f"{NAMED_FOLDER}/{MARKUP}.html", f"{NAMED_FOLDER}/{MARKUP}.png"):
        form = dict.fromkeys(names.split(), MARKUP) | {"path": path, "trial": 1}
        for name in ("marked.0", quote(MARKUP, "")) if path == NAMED_FOLDER else ("marked.0",):
            for method, address, options in requests_to_every_route(name, form):
                if path == NAMED_FOLDER or address.startswith("/files"):
                    check_inert(visitor.request(method, address, **options))
    assert MARKUP in visitor.get("/files", params={"path": f"{NAMED_FOLDER}/{MARKUP}.svg"}).words
    reply = visitor.get("/files/download", params={"path": f"{NAMED_FOLDER}/{MARKUP}.html"})
    assert (reply.headers["Content-Type"], reply.headers["Content-Disposition"][:11]) == (
        "application/octet-stream",
        "attachment;",
    )
    assert visitor.get("/files/image", params={"path": f"{NAMED_FOLDER}/{MARKUP}.svg"}).status_code == 404


def test_a_job_file_can_read_nothing_of_the_portals(lab, visitor):
    for file in ("/var/run/secrets/kubernetes.io/serviceaccount/token", "/settings/settings.json"):
        reply = visitor.post("/submit", pasted=f"command: cat stolen\nfiles: {{stolen: {file}}}", do="submit")
        assert f"{file} does not exist" in reply.words
    reply = visitor.post("/submit", pasted="command: env\nsecrets: {KUBERNETES_SERVICE_HOST: null}", do="submit")
    assert "has no value" in reply.words
    reply = visitor.request("POST", "/submit", data={"command": "true"}, files={"code": ("../../escaped", b"x")})
    assert "is no name for a file of the project" in reply.words


def test_files_go_up_and_down_whole_and_nothing_is_lost_unasked(lab, visitor, folder):
    data, path = bytes(range(256)) * 20_000, f"{folder}/sub dir/näme #1?.bin "
    assert put(visitor, path, data).ok
    assert put(visitor, path, b"other").status_code == 409
    with pytest.raises(requests.RequestException):
        visitor.request(
            "PUT",
            "/files/content",
            {"Content-Length": "99"},
            params={"path": path, "replace": 1},
            data=Short(),
            timeout=2,
        )
    assert visitor.get("/files/download", params={"path": path}).content == data
    with tarfile.open(fileobj=io.BytesIO(visitor.get("/files/download", params={"path": folder}).content)) as archive:
        assert archive.extractfile(path).read() == data
    name = lab.submit("--no-code", "--cpus", "0.1", "--", f"ls /jobkit/{folder}; sleep 1000")
    deletion = {"entry": quote("sub dir"), "confirmed": 1}
    assert f"is needed by {name}" in visitor.post(f"/files/delete?path={folder}", **deletion).words
    assert "Deleted sub dir." in visitor.post(f"/files/delete?path={folder}", force=1, **deletion).words


class Short(io.BytesIO):
    """An upload that stalls before its end."""

    len = 99

    def __init__(self):
        super().__init__(b"half")

    def __len__(self):
        return self.len


def test_the_cli_signs_in_by_a_code_and_keeps_the_other_clusters(lab, visitor, tmp_path):
    (file := tmp_path / "config").write_text(
        "kind: Config\nclusters: [{name: mine, cluster: {server: 'https://a.test'}}]"
    )
    assert "--fingerprint" in refusal(lab.run("jobkit", "--kubeconfig", file, "login", visitor.origin, check=False))
    words = re.search(r"jobkit (login \S+ --fingerprint \w+)", visitor.get("/profile").words)[1].split()
    with subprocess.Popen(
        [PROGRAMS / "jobkit", "--kubeconfig", file, *words], stderr=subprocess.PIPE, text=True
    ) as login:
        visitor.post("/cli", code=login.stderr.readline().split()[-1])
        assert "You are signed in as demo" in login.stderr.read()
    assert (works(Client(str(file))), file.stat().st_mode & 0o77, "https://a.test" in file.read_text()) == (
        True,
        0,
        True,
    )


@pytest.mark.slow
def test_a_served_model_gets_no_cookie_and_runs_no_script(lab, visitor):
    server = (
        "import http.server as h\n"
        "class H(h.BaseHTTPRequestHandler):\n"
        " def do_GET(s): s.send_response(200); s.send_header('Set-Cookie', 'a=b'); s.end_headers(); "
        "s.wfile.write(str(s.headers).encode())\n"
        "h.ThreadingHTTPServer(('', 8080), H).serve_forever()"
    )
    submission = model_server("/jobkit/none", parse_flags({"name": "nosy"}), public=True)
    submission.resource["spec"]["roles"][0]["template"]["spec"]["containers"][0]["command"] = ["python", "-c", server]
    lab.client.services.serve(submission)
    reply = eventually(lambda: (it := visitor.get(f"{gateway(lab)['url']}/demo/nosy/")).ok and it, pause=1)
    assert ("User-Agent" in reply.text, "jobkit-session" in reply.text) == (True, False)
    assert ("Set-Cookie" in reply.headers, reply.headers["Content-Security-Policy"]) == (False, "sandbox")


@pytest.mark.slow
def test_killing_the_portal_signs_nobody_out_and_harms_no_job(lab, visitor):
    name = lab.submit("--no-code", "--cpus", "0.1", "--", "echo up; sleep 1000")
    lab.once_it_says(name, "up")
    containers, pods = lab.containers(name), ("-njobkit-system", "-lapp.kubernetes.io/name=jobkit-portal")
    lab.admin("delete", "pod", *pods, "--force", "--grace-period=0")
    lab.admin("wait", "pod", *pods, "--for=condition=Ready", "--timeout=300s")
    assert name in eventually(lambda: (it := visitor.get("/jobs")).ok and it, pause=0.5).words
    assert lab.containers(name) == containers
