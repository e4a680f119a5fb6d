"""The agents, on the lab's real kubelets and cgroups. The GPUs, where there are any, are simulated."""

import base64
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import urllib3
import yaml

from jobkit.model.health import NodeHealth
from jobkit_ops.lab.layout import LAB, SSH_CONFIG
from tests.api.control_plane import free_ports
from tests.lab.portal.visiting import visitor_for
from tests.prometheus import server
from tests.simulated_driver import WORKING
from tests.simulated_driver.on_lab import report_of, restart_agents, simulated_drivers
from tests.support import PROJECT, eventually, refusal

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
HOLDS = """
import time
kept = b"x" * (200 << 20)
def hold():
    print("holding", flush=True)
    time.sleep(900)
hold()
"""
# It uses a quarter of a core however busy the machine is, by the clock that the kernel charges it on.
COMPUTES = """
import time
began = time.monotonic()
while True:
    if time.process_time() > (time.monotonic() - began) / 4:
        time.sleep(0.01)
"""
# This is added to the fine-tune. One rank's loader then blocks for ever, in the first attempt.
STUCK_LOADER = """
import os, threading
def read_from_a_dead_server():
    threading.Event().wait()
class Collator(DataCollatorWithPadding):
    def __call__(self, rows):
        if os.environ["RANK"] == "1" and trainer.state.global_step >= 25 and not os.path.exists("was-stuck"):
            open("was-stuck", "w").close()
            read_from_a_dead_server()
        return super().__call__(rows)
DataCollatorWithPadding = Collator
"""


def now(lab, job):
    return json.loads(lab.jobkit("stats", job, "-o", "json").stdout)


def test_stats_and_stacks_show_what_tasks_do_and_a_job_that_stands_still_is_marked(lab):
    busy = lab.submit("--no-code", "--hang-after", "6s", "--", "python", "-c", COMPUTES)
    still = lab.submit("--no-code", "--hang-after", "6s", "--replicas", "2", "--", "python", "-c", HOLDS)
    eventually(lambda: lab.client.get(still).status.reason == "Hung", "the mark", pause=0.5)
    assert lab.log(still).count("hold (<string>:6)") == 2
    assert re.match(r"2 processes: worker-0 .*, worker-1 .*\n  hold \(<string>:6\)", lab.jobkit("stacks", still).stdout)
    assert [200 < it["memoryBytes"] / 2**20 < 250 for it in now(lab, still)["tasks"]] == [True, True]
    eventually(lambda: 0.2 < now(lab, busy)["tasks"][0]["cpuCores"] < 0.3, "a quarter of a core")
    assert re.search(r"CPU cores +[▁-█]+ +mean 0.\d\d", lab.jobkit("stats", busy).stdout)
    assert lab.client.get(busy).status.attempts[0].marks == []
    lab.jobkit("kill", still)
    assert re.search(r"Peak memory: +2\d\d.\dMi", lab.jobkit("status", still).stdout)
    assert "Memory" in lab.jobkit("stats", still).stdout
    assert "no running task" in refusal(lab.jobkit("stacks", still, check=False))


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_fine_tune_with_a_stuck_rank_is_restarted_and_a_silent_job_that_computes_is_not(lab, tmp_path):
    project = shutil.copytree(PROJECT / "examples/finetune", tmp_path / "finetune")
    script = (project / "train.py").read_text()
    (project / "train.py").write_text(script.replace("trainer = Trainer(", f"{STUCK_LOADER}trainer = Trainer("))
    silent = lab.submit("--no-code", "--hang-after", "30s", "--restart-hung", "--", "python", "-c", COMPUTES)
    flags = ["--hf", MODEL, "--replicas", "2", "--autosave", "3s", "--hang-after", "30s", "--grace", "10s"]
    job = lab.submit(project, *flags, "--", "torchrun", "train.py", "--steps", "40", "--log-every", "1")
    lab.once_it_says(job, "periodic save")
    stacks = eventually(lambda: "dead_server" in (it := lab.jobkit("stacks", job).stdout) and it, seconds=300, pause=3)
    (stuck,) = (group for group in stacks.split("\n\n") if "read_from_a_dead_server (train.py" in group)
    assert stuck.startswith("1 process: worker-1 (rank 1, ")
    lab.jobkit("wait", job)
    status = lab.client.get(job).status
    assert ([it.reason for it in status.attempts], status.retries) == (["Hung", "Completed"], 0)
    assert "read_from_a_dead_server" in lab.log(job, attempt=1, task="worker-1")
    saved = re.findall(r"periodic save at step (\d+)", lab.log(job, attempt=1))[-1]
    assert re.findall(r"resuming from step (\d+)", lab.log(job)) == [saved]
    assert "finished 40 steps" in lab.log(job)
    assert [it.marks for it in lab.client.get(silent).status.attempts] == [[]]


@pytest.fixture(scope="module")
def drivers(running_lab):
    with simulated_drivers(running_lab) as drivers:
        yield drivers


def cards_of(lab, job):
    def listed():
        tasks = now(lab, job)["tasks"] if lab.client.get(job).phase == "Running" else []
        return tasks and all(it["gpus"] for it in tasks) and [gpu["uuid"] for it in tasks for gpu in it["gpus"]]

    return eventually(listed, f"the cards of {job}", pause=1)


def health_of(lab, host):
    return NodeHealth.of(json.loads(lab.admin("get", "node", host, "--output=json")))


@pytest.mark.slow
def test_a_card_fails_under_a_gang_which_finishes_elsewhere_and_nobody_gets_the_card_until_it_is_tested(lab, drivers):
    command = ["python", "train.py", "--steps", "900", "--log-every", "1"]
    job = lab.submit("examples/ddp", "--replicas", "2", "--gpus", "2", "--", *command)
    lab.once_it_says(job, "step 50 ")
    _, host, index = (sick := cards_of(lab, job)[0]).split("-")
    drivers[host].xid(int(index), 48)
    eventually(lambda: lab.client.get(job).status.attempt == 2, "the move", pause=0.5)
    assert sick not in cards_of(lab, job)
    lab.jobkit("wait", job)
    status = lab.client.get(job).status
    assert ([it.reason for it in status.attempts], status.retries) == (["GpuFault", "Completed"], 0)
    assert "Xid 48" in status.attempts[0].message
    for task in ("worker-0", "worker-1"):
        assert re.findall(r"^step (\d+) ", lab.log(job, task=task), re.M) == list(map(str, range(1, 901)))

    eventually(lambda: not health_of(lab, host).closed_at, "the other cards to be in use", pause=1)
    later = lab.submit(
        "--no-code", "--replicas", "7", "--gpus", "1", "--cpus", "0.1", "--memory", "100Mi", "--", "sleep", "600"
    )
    assert len(set(cards_of(lab, later)) - {sick}) == 7
    doctor = lab.run("jobkit", "cluster", "doctor", "--no-gang", check=False)
    assert doctor.returncode == 1
    assert re.search(rf"FAULT +hardware +{host}: GPU {index} .*Xid 48.*other cards stay in use", doctor.stdout)
    assert re.search(rf"{host} Ready .*Xid 48.*other cards stay in use", visitor_for(lab).get("/admin/nodes").words)
    assert "Jobs hold GPUs" in lab.run("jobkit", "cluster", "test-node", host, check=False).stderr
    lab.jobkit("kill", later)

    # After a reboot the device plugin offers the card again, and the node has to close.
    drivers[host].faulty.clear()
    eventually(lambda: health_of(lab, host).closed_at, "the node to close", pause=1)
    assert "It is in service" in lab.run("jobkit", "cluster", "test-node", host).stdout
    assert sick in cards_of(lab, lab.submit("--no-code", "--replicas", "2", "--gpus", "4", "--", "sleep", "600"))


@pytest.mark.slow
def test_a_program_that_dies_with_its_card_goes_on_elsewhere_and_killing_the_agents_harms_it_not(lab, drivers):
    job = lab.submit(
        "--no-code", "--gpus", "4", "--grace", "1s", "--", "until [ -e /tmp/fault ]; do sleep 0.1; done; exit 1"
    )
    host = cards_of(lab, job)[0].split("-")[1]
    containers = lab.containers(job)
    restart_agents(lab)
    before = report_of(lab, host).time
    eventually(lambda: (it := report_of(lab, host)).time > before and it.tasks and it.cards, "a new agent", pause=1)
    assert lab.containers(job) == containers
    drivers[host].change(1, lost=1)
    drivers[host].xid(1, 79)
    lab.jobkit("exec", job, "--", "touch", "/tmp/fault", check=False)
    status = eventually(lambda: (it := lab.client.get(job).status).attempt == 2 and it, "the move", pause=0.5)
    assert (status.attempts[0].reason, status.retries) == ("GpuFault", 0)
    assert status.tasks[0].node != host
    eventually(lambda: any(fault.lasting for fault in report_of(lab, host).faults), pause=1)
    assert "still has its fault" in lab.run("jobkit", "cluster", "test-node", host, check=False).stderr
    drivers[host].change(1, lost=0)
    drivers[host].faulty.clear()
    eventually(lambda: not any(fault.lasting for fault in report_of(lab, host).faults), pause=1)
    lab.run("jobkit", "cluster", "test-node", host)
    assert health_of(lab, host).faults == []


@contextmanager
def prometheus(lab, folder):
    """It has the shipped settings, finds the scheduler through the API server, and reaches it through a host."""
    web, tunnel_9090, tunnel_9400 = free_ports(3)
    settings = yaml.safe_load((PROJECT / "monitoring/prometheus.yml").read_text())
    (scrape,) = settings["scrape_configs"]
    scrape["scrape_interval"] = "2s"
    scrape["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(LAB / "admin.kubeconfig")
    address = lab.admin(
        "get", "pods", "-njobkit-system", "-lapp.kubernetes.io/name=jobkit-scheduler", "-ojsonpath={..podIP}"
    )
    tunnels = []
    for port, near in ((9090, tunnel_9090), (9400, tunnel_9400)):
        change = {"regex": f".*:{port}", "replacement": f"127.0.0.1:{near}"}
        scrape["relabel_configs"].append({"source_labels": ["__address__"], "target_label": "__address__"} | change)
        tunnels += ["-L", f"127.0.0.1:{near}:{address}:{port}"]
    token = lab.admin("get", "secret/jobkit-metrics", "-njobkit-system", "-ojsonpath={.data.token}")
    (folder / "jobkit-token").write_bytes(base64.b64decode(token))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    shutil.copy(PROJECT / "monitoring/alerts.yml", folder)
    flags = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{web}",
    ]

    def query(expression):
        retries = urllib3.Retry(30, backoff_factor=0.1, backoff_max=1, status_forcelist=[503])
        reply = urllib3.request(
            "GET", f"http://127.0.0.1:{web}/api/v1/query", fields={"query": expression}, retries=retries
        )
        return [float(it["value"][1]) for it in reply.json()["data"]["result"]]

    processes = [
        subprocess.Popen(["ssh", "-F", SSH_CONFIG, "-N", *tunnels, "control1"]),
        subprocess.Popen([server(), *flags]),
    ]
    try:
        yield query
    finally:
        for process in processes:
            process.terminate()
            process.wait()


@pytest.mark.slow
def test_prometheus_scrapes_the_lab_and_every_panel_of_the_dashboard_has_data(lab, drivers, tmp_path):
    for driver in drivers.values():
        driver.change(**WORKING)
    job = lab.submit("--no-code", "--gpus", "2", "--", "sleep", "600")
    cards_of(lab, job)
    with prometheus(lab, tmp_path) as query:
        eventually(lambda: query('DCGM_FI_DEV_GPU_UTIL{namespace="user-demo"}') == [90, 90], "the job's GPUs", pause=1)
        assert query("count(DCGM_FI_DEV_POWER_USAGE)") == [8]
        for panel in json.loads((PROJECT / "monitoring/dashboard.json").read_text())["panels"]:
            eventually(lambda panel=panel: query(panel["targets"][0]["expr"]), panel["title"], pause=1)
    eventually(lambda: re.search(rf"{job} .* 90%", lab.jobkit("top").stdout), "the overview", pause=2)
    assert re.search(r"90% +30.0Gi/80.0Gi +330W", lab.jobkit("stats", job).stdout)
    visitor = visitor_for(lab)
    eventually(lambda: "90% busy" in visitor.get("/").words, pause=2)
    assert "90% busy, 30.0 GiB" in visitor.get(f"/jobs/{job}/use").words
    eventually(lambda: re.search(r"GPU use mean \d+%, peak 90%", visitor.get(f"/jobs/{job}/use").words), pause=2)
    lab.jobkit("kill", job)
    assert re.search(r"Mean GPU use: +\d\d%", lab.jobkit("status", job).stdout)
