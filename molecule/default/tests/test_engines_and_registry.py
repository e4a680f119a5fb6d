import pytest

REGISTRY = "registry.jobkit.internal:5000"
PAUSE = f"{REGISTRY}/platform/pause:3.10.1"


@pytest.mark.parametrize("name", ["containerd", "docker", "kubelet", "jobkit-pod-network"])
def test_services_run_now_and_at_boot(server, name):
    assert server.service(name).is_running
    assert server.service(name).is_enabled


def test_docker_pulls_over_tls_and_runs_a_container(server):
    assert server.check_output(f"docker run --rm --entrypoint /busybox {PAUSE} echo hello") == "hello"
    assert REGISTRY not in server.check_output("docker info")  # where insecure registries are listed


def test_containerd_pulls_over_tls(server):
    server.check_output(f"ctr --namespace check images pull --hosts-dir /etc/containerd/certs.d {PAUSE}")
    assert PAUSE in server.check_output("ctr --namespace check images list --quiet")


def test_docker_keeps_the_settings_that_it_had(worker):
    assert worker.check_output("docker info --format '{{.Labels}} {{.LiveRestoreEnabled}}'") == "[owner=lab] true"


def test_the_registry_refuses_plain_http(control):
    fetch = "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5000/v2/')"
    assert "400: Bad Request" in control.run("python3 -c %s", fetch).stderr


def test_each_user_pushes_and_pulls_under_their_own_prefix_only(control, worker):
    def docker_as(user):
        if user:
            password = control.file(f"/etc/jobkit/registry/accounts/{user}").content_string
            login = f"docker --config /tmp/{user} login --username {user} --password-stdin {REGISTRY}"
            worker.check_output(f"echo %s | {login}", password)
        return f"docker --config /tmp/{user or 'anonymous'}"

    def may_push(user, repository):
        worker.check_output(f"docker pull {PAUSE} && docker tag {PAUSE} {REGISTRY}/{repository}:check")
        result = worker.run(f"{docker_as(user)} push {REGISTRY}/{repository}:check")
        assert result.succeeded or "unauthorized" in result.stderr or "denied" in result.stderr
        return result.succeeded

    assert may_push("demo", "users/demo/mine")
    assert not may_push("demo", "users/guest/theirs")
    assert not may_push("demo", "platform/pause")
    assert not may_push(None, "users/demo/mine")
    assert worker.run(f"{docker_as('demo')} pull {REGISTRY}/users/demo/mine:check").succeeded
    assert worker.run(f"{docker_as('guest')} pull {REGISTRY}/users/demo/mine:check").failed
    assert worker.run(f"echo wrong | docker --config /tmp/x login -u demo --password-stdin {REGISTRY}").failed


def test_no_host_needs_its_systems_network_plugins_or_skopeo(server):
    assert server.run("ls /usr/lib/cni/bridge || command -v skopeo").stdout == ""
