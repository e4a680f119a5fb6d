import json
import subprocess

import pytest

from jobkit_ops.lab.layout import LAB
from tests.support import PROJECT, refusal

pytestmark = pytest.mark.side_by_side
PLATFORM = "registry.jobkit.internal:5000/platform"


def test_names_resolve_before_user_code_starts_and_helpers_are_stopped(lab):
    job = lab.submit("examples/roles")
    lab.jobkit("wait", job)
    assert [lab.log(job, task=f"worker-{index}") for index in (0, 1)] == [
        "the server says 0 * 0 = 0",
        "the server says 1 * 1 = 1",
    ]
    assert [task.state for task in lab.client.get(job).status.tasks] == ["Stopped", "Succeeded", "Succeeded"]


@pytest.mark.slow
def test_a_gang_with_a_sidecar_finds_its_peers_without_dns(lab, tmp_path):
    sidecar = {"name": "sidecar", "image": f"{PLATFORM}/pause:3.10.1", "restartPolicy": "Always"}
    no_dns = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    pod = {"containers": [{"name": "main"}], "initContainers": [sidecar], **no_dns}
    (tmp_path / "job.yaml").write_text(json.dumps({"replicas": 2, "cpus": 0.1, "template": {"spec": pod}}))
    program = "import os, socket; print(socket.gethostbyname(os.environ['MASTER_ADDR']), os.environ['JOBKIT_POD_IP'])"
    lab.jobkit("wait", job := lab.submit(tmp_path, "--", "python", "-c", program))
    first, second = (lab.log(job, task=f"worker-{index}").split() for index in (0, 1))
    assert first[0] == first[1] == second[0] != second[1]


def test_a_failure_is_explained_and_can_be_retried_from_its_checkpoint(lab):
    program = "import os, jobkit_task; mark = jobkit_task.checkpoint_dir() / 'mark'\n"
    program += "if os.environ['RANK'] == '1' and not mark.exists(): mark.touch(); os.environ['WROLD_SIZE']"
    job = lab.submit("--no-code", "--replicas", "2", "--", "python", "-c", program)
    assert lab.jobkit("wait", job, check=False).returncode == 1
    shown = lab.jobkit("status", job).stdout
    assert "Task worker-1 exited with code 1" in shown and "KeyError: 'WROLD_SIZE'" in shown
    lab.jobkit("resume", job)
    lab.jobkit("wait", job)
    assert "KeyError" in lab.jobkit("logs", job, "--attempt", "1").stdout
    assert "cannot be resumed" in refusal(lab.jobkit("resume", job, check=False))


def test_running_out_of_memory_and_a_missing_image_are_named(lab):
    hungry = lab.submit("--no-code", "--memory", "100Mi", "--", "python", "-c", "b'x' * 10**9")
    untagged = lab.submit("--no-code", "--image", f"{PLATFORM}/pytorch:nope", "--", "true")
    undigested = lab.submit("--no-code", "--image", f"{PLATFORM}/pytorch@sha256:{'0' * 64}", "--", "true")
    assert "ran out of memory" in lab.jobkit("wait", hungry, check=False).stdout
    assert f"is Failed. Cannot use {PLATFORM}/pytorch:nope" in lab.jobkit("wait", untagged, check=False).stdout
    assert "not found" in lab.jobkit("wait", undigested, check=False).stdout


def test_an_image_with_no_libc_no_python_and_no_root_runs_and_shares_its_files(lab, tmp_path):
    (tmp_path / "input").write_text("from the laptop")
    script = (
        "/busybox id -u; echo '$(RANK) $$'; umask 077; /busybox cp input $JOBKIT_OUTPUT_DIR/private; echo x >> input"
    )
    job = lab.submit(tmp_path, "--image", f"{PLATFORM}/pause:3.10.1", "--", "/busybox", "sh", "-ec", script)
    lab.jobkit("wait", job)
    assert lab.log(job) == "65535\n$(RANK) $$"
    lab.jobkit("cp", f"{job}:output/private", tmp_path / "fetched")
    assert (tmp_path / "fetched").read_text() == "from the laptop"


def test_a_dockerfile_is_built_pushed_and_pinned_and_its_entrypoint_runs(lab, tmp_path):
    settings = lab.ssh("control1", "cat /etc/docker/daemon.json; ls -R /root/.docker /etc/docker; true")
    (tmp_path / "Dockerfile").write_text(
        f'FROM {PLATFORM}/pause:3.10.1\nCOPY word /word\nRUN ["/busybox", "test", "-s", "/word"]\n'
        'ENTRYPOINT ["/busybox", "cat"]\nCMD ["/word"]\n'
    )
    (tmp_path / "word").write_text("built\n")
    job = lab.submit(tmp_path, "--name", "built")
    lab.jobkit("wait", job)
    assert lab.log(job) == "built"
    assert "/users/demo/built@sha256:" in lab.client.get(job).status.images["worker"].image
    assert lab.ssh("control1", "cat /etc/docker/daemon.json; ls -R /root/.docker /etc/docker; true") == settings

    (tmp_path / "Dockerfile").write_text(f"FROM {PLATFORM}/pause:3.10.1\nCOPY missing /\n")
    assert "missing" in refusal(lab.jobkit("submit", tmp_path, "--name", "broken", check=False))
    assert "broken" not in lab.jobkit("ls").stdout


def test_resume_runs_the_same_image_after_its_tag_has_moved(lab):
    image = "registry.jobkit.internal:5000/users/demo/moving:latest"

    def push(version):
        docker, password = "docker --config /tmp/demo", "/etc/jobkit/registry/accounts/demo"
        login = f"{docker} login --username demo --password-stdin {image.split('/')[0]} < {password}"
        dockerfile = f"FROM {PLATFORM}/pause:3.10.1\nENV VERSION={version}"
        lab.ssh("control1", f"{docker} build --tag {image} - && {login} && {docker} push {image}", stdin=dockerfile)

    push("one")
    script = "echo attempt $JOBKIT_ATTEMPT runs $VERSION; /busybox sleep 1000"
    job = lab.submit("--no-code", "--image", image, "--", "/busybox", "sh", "-c", script)
    lab.once_it_says(job, "attempt 1 runs one")
    lab.jobkit("halt", job)
    push("two")
    lab.jobkit("resume", job)
    lab.once_it_says(job, "attempt 2 runs")
    assert "attempt 2 runs one" in lab.log(job)


def test_exec_and_following_logs(lab, tmp_path):
    job = lab.submit(
        tmp_path, "--replicas", "2", "--", "sh", "-c", "echo up; until [ -e go ]; do sleep 0.1; done; echo done"
    )
    follow = ["sh", "-c", f". .lab/env && exec jobkit logs {job} --follow"]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True, cwd=PROJECT) as following:
        assert {following.stdout.readline() for _ in range(2)} == {"[worker-0] up\n", "[worker-1] up\n"}
        lab.jobkit("wait", job, "--for", "running")
        script = "cat; echo $JOBKIT_INDEX; df --output=size -BM /dev/shm | tail -1; exit 5"
        result = lab.jobkit("exec", job, "--task", "worker-1", "--", "sh", "-c", script, stdin="typed\n", check=False)
        typed, index, shared_memory = result.stdout.split()
        assert (result.returncode, typed, index) == (5, "typed", "1")
        assert int(shared_memory.rstrip("M")) >= 1024
        lab.jobkit("exec", job, "--", "touch", "go")
        assert set(following.stdout) == {"[worker-0] done\n", "[worker-1] done\n"}
    assert following.returncode == 0
    lab.jobkit("wait", job)
    assert "It is Succeeded" in refusal(lab.jobkit("exec", job, "--", "true", check=False))


def test_only_changed_files_are_uploaded(lab, tmp_path):
    (tmp_path / "large").write_bytes(str(tmp_path).encode() * 100_000)
    (tmp_path / "train.py").write_text(f"# {tmp_path} {id(lab)}")
    lab.submit(tmp_path, "--", "true")
    (tmp_path / "train.py").write_text(f"# {tmp_path} {id(lab)} edited")
    assert "Uploading 1 of 2 files" in lab.jobkit("submit", tmp_path, "--", "true").stderr


def test_folders_are_copied_both_ways_and_stay_private(lab, tmp_path):
    (tmp_path / "data/深/empty").mkdir(parents=True)
    (tmp_path / "data/深/a b?.bin").write_bytes(bytes(range(256)) * 20_000)
    (tmp_path / "data/zero").touch()
    lab.jobkit("cp", tmp_path / "data", ":sets/")
    lab.jobkit("cp", ":sets/data", tmp_path / "back")
    lab.run("diff", "-r", tmp_path / "data", tmp_path / "back")
    assert [entry["name"] for entry in json.loads(lab.jobkit("ls", ":sets", "-o", "json").stdout)] == ["data"]

    guest = ["--kubeconfig", LAB / "users/guest.kubeconfig"]
    assert "does not exist" in refusal(lab.jobkit(*guest, "ls", ":sets", check=False))
    assert "forbidden" in refusal(lab.jobkit(*guest, "--namespace", "user-demo", "ls", ":sets", check=False))
    without_token = "/api/v1/namespaces/user-demo/services/jobkit-files/proxy/listing?path=/"
    assert "Forbidden" in lab.run("kubectl", "get", "--raw", without_token, check=False).stderr
    lab.jobkit("rm", ":sets")
    assert "does not exist" in refusal(lab.jobkit("cp", ":sets", tmp_path, check=False))


def test_rm_keeps_the_files_and_a_reused_name_starts_afresh(lab):
    command = ["--no-code", "--name", "twice", "--", "sh", "-c", "cd $JOBKIT_CHECKPOINT_DIR; ls; touch state"]
    lab.jobkit("wait", lab.submit(*command))
    folder = lab.jobkit("rm", "twice").stdout.split()[-1]
    lab.jobkit("wait", lab.submit(*command))
    assert lab.log("twice") == ""
    assert "state" in lab.jobkit("ls", f"{folder}/checkpoints").stdout
    lab.jobkit("rm", folder)
