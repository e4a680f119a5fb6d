"""From a notebook to a served model, with a real browser. Set SCREENSHOTS to a folder to keep the manual's pictures."""

import json
import os
import threading
from collections import Counter

import pytest
import requests

from tests.lab.browser import chromium, new_page, photograph
from tests.lab.shell import Lab, link
from tests.support import eventually, refusal

pytestmark = pytest.mark.timeout(900)
EXPORT = """
import os, torch
class Scale(torch.nn.Module):
    def forward(self, x): return x * %d
program = torch.export.export(Scale(), (torch.ones(2, 1),), dynamic_shapes=({0: torch.export.Dim("batch")},))
torch.export.save(program, os.environ["JOBKIT_OUTPUT_DIR"] + "/model.pt2")
"""
SAVE = """
import os, tensorflow as tf
module = tf.Module()
inputs = [tf.TensorSpec([None], name=name) for name in "ab"]
module.run = tf.function(lambda a, b: {"sum": a + b, "product": a * b}, input_signature=inputs)
tf.saved_model.save(module, os.environ["JOBKIT_OUTPUT_DIR"] + "/1", module.run)
"""


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield new_page(browser)


def answer_to_a_guests_pod(lab, job, port, path="/"):
    guest, address = Lab("guest"), lab.pods(job)[0]["status"]["podIP"]
    program = f"import urllib.request; urllib.request.urlopen('http://{address}:{port}{path}', timeout=3)"
    caller = guest.submit("--no-code", "--cpus", "0.1", "--", "python", "-c", program)
    guest.client.wait(caller)
    log = guest.log(caller)
    guest.client.remove(caller, purge=True)
    return log.splitlines()[-1]


def check_that_a_guest_is_kept_out(lab, job, port):
    assert "forbidden" in refusal(Lab("guest").jobkit("--namespace", "user-demo", "open", job, check=False))
    assert "timed out" in answer_to_a_guests_pod(lab, job, port)


def run_cell(page, code):
    page.locator(".jp-Notebook .jp-Cell .cm-content").last.fill(code)
    page.keyboard.press("Shift+Enter")


def output_with(page, text):
    page.locator(".jp-OutputArea-output", has_text=text).first.wait_for()


@pytest.mark.slow
def test_a_notebook_runs_cells_submits_jobs_halts_when_idle_and_keeps_its_files(lab, page):
    with link("notebook", "--gpus", "1") as url:
        assert requests.get(url.partition("/lab")[0] + "/api/contents", timeout=60).status_code == 403
        check_that_a_guest_is_kept_out(lab, "notebook", 8888)
        page.goto(url)
        page.get_by_role("button", name="No", exact=True).click()  # to Jupyter's news
        page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
        page.get_by_text("| Idle").wait_for()
        run_cell(page, "import torch\ntorch.arange(10).sum() * 11")
        output_with(page, "tensor(495)")
        run_cell(page, "!jobkit submit --no-code --name from-notebook --cpus 0.1 -- echo hello && jobkit ls")
        output_with(page, "PHASE")
        photograph(page, "notebook")
        run_cell(page, "!jobkit --namespace user-guest ls")
        output_with(page, "forbidden")
        assert lab.client.wait("from-notebook").phase == "Succeeded"

        run_cell(page, "import os, time\nwhile not os.path.exists('/jobkit/go'): time.sleep(0.1)\nprint('done', 6 * 7)")
        page.get_by_text("| Busy").wait_for()
        page.keyboard.press("Control+s")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        try:
            lab.site("--tags=scheduler", scheduler_notebook_idle_seconds=15)
            # A second notebook, started later and left alone, shows that the time has passed.
            with link("notebook", "--name", "unused", "--cpus", "0.2"):
                lab.client.wait("unused", "Halted")
            assert lab.client.get("notebook").phase == "Running"
            lab.jobkit("cp", "README.md", ":go")
            output_with(page, "done 42")
            page.goto("about:blank")
            assert not lab.client.wait("notebook", "Halted").status.warnings
        finally:
            lab.site("--tags=scheduler")
    assert lab.pods("notebook") == []
    assert "Halting after" in lab.log("notebook")

    with link("notebook") as url:
        page.goto(url.replace("/lab", "/lab/tree/Untitled.ipynb"))
        output_with(page, "tensor(495)")
        page.goto("about:blank")
    assert lab.client.get("notebook").status.attempt == 2
    lab.jobkit("halt", "notebook")
    assert "99 GPU" in refusal(lab.jobkit("notebook", "--gpus", "99", check=False))
    with link("notebook", "--memory", "2Gi"):
        limits = lab.pods("notebook")[0]["spec"]["containers"][0]["resources"]["limits"]
        assert limits == {"memory": "2Gi", "nvidia.com/gpu": "1"}
    lab.jobkit("rm", ":go", ":Untitled.ipynb")


class Caller:
    def __init__(self, lab, job, folder):
        found = json.loads(lab.jobkit("endpoint", job, "-o", "json").stdout)
        (folder / "ca.crt").write_text(found["ca"])
        self.url, self._ca, self.token = found["url"], str(folder / "ca.crt"), found["token"]

    def call(self, body, token=True, url=None):
        headers = {"Authorization": f"Bearer {self.token if token is True else token}"} if token else {}
        method, data = ("POST", json.dumps(body)) if body else ("GET", None)
        return requests.request(method, url or self.url, data=data, headers=headers, verify=self._ca, timeout=60)


@pytest.mark.slow
def test_the_example_pipeline_is_halted_resumed_watched_and_served(lab, page, tmp_path):
    name = lab.submit("examples/pipeline", "--env", "STEP_SECONDS=0.02")
    lab.once_it_says(f"{name}-train", "step 100:")
    assert lab.jobkit("halt", name).stdout.startswith(f"{name} is Halted.")
    lab.jobkit("resume", name)
    print(lab.jobkit("wait", name).stdout)
    train = lab.client.get(f"{name}-train").status
    assert (train.attempt, {task.node for task in train.tasks}) == (2, {"worker1", "worker2"})
    assert "[evaluate/worker-0] accuracy 0.9" in lab.jobkit("logs", name).stdout.replace("1.000", "0.999")

    lab.jobkit("cp", f"{name}-evaluate:output/sample.json", tmp_path)
    sample, caller = json.loads((tmp_path / "sample.json").read_text()), Caller(lab, f"{name}-serve", tmp_path)
    request = {"instances": sample["instances"]}
    assert eventually(lambda: caller.call(request)).json() == {"predictions": sample["predictions"]}
    assert [caller.call(request, token).status_code for token in (None, "wrong")] == [401, 401]
    assert "timed out" in answer_to_a_guests_pod(lab, f"{name}-serve", 8080, f"/v1/models/{name}-serve")

    with link("tensorboard", f"{name}-train") as url:
        query = {"run": f"{name}-train/output/curves", "tag": "loss"}

        def steps():
            reply = requests.get(f"{url}/data/plugin/scalars/scalars", query, timeout=60)
            return [step for _, step, _ in reply.json()] if reply.ok else []

        eventually(lambda: steps() == list(range(1, 601)), "one curve across the halt", pause=1)
        page.goto(f"{url}/?forceSVG=true")
        lines = "[...document.querySelectorAll('scalar-card-component line-chart path')]"
        page.wait_for_function(f"() => {lines}.some(line => line.getAttribute('d').split('L').length == 600)")
        photograph(page, "tensorboard")
        page.goto("about:blank")
        check_that_a_guest_is_kept_out(lab, f"tb-{name}-train", 6006)


@pytest.mark.side_by_side
def test_a_jobs_model_is_served_to_callers_with_its_token(lab, tmp_path):
    maker = lab.submit("--no-code", "--cpus", "0.5", "--", "python", "-c", EXPORT % 2)
    lab.jobkit("wait", maker)
    lab.submitted.add(name := f"{maker}-model")
    lab.jobkit("serve", f"{maker}:output")
    caller, request = Caller(lab, name, tmp_path), {"instances": [[1], [4]]}
    assert eventually(lambda: caller.call(request)).json() == {"predictions": [[2], [8]]}
    assert caller.call(request, token=None).status_code == 401


@pytest.mark.slow
def test_no_request_fails_across_an_update_or_a_broken_one(lab, tmp_path):
    makers = [lab.submit("--no-code", "--cpus", "0.5", "--", "python", "-c", EXPORT % factor) for factor in (2, 3)]
    for maker in makers:
        lab.jobkit("wait", maker)
    url = lab.jobkit("serve", f"{makers[0]}:output", "--name", "scale", "--replicas", "2").stdout.strip()
    caller, answers, enough = Caller(lab, "scale", tmp_path), Counter(), threading.Event()
    assert caller.url == url
    eventually(lambda: caller.call({"instances": [[1]]}))

    def stream():
        while not enough.wait(0.03) and answers.total() < 20_000:
            try:
                answers[caller.call({"instances": [[1]]}).text] += 1
            except requests.RequestException as error:
                answers[repr(error)] += 1

    (calling := threading.Thread(target=stream)).start()
    try:
        lab.jobkit("cp", f"{makers[1]}:output/model.pt2", tmp_path)
        assert lab.jobkit("serve", tmp_path / "model.pt2", "--name", "scale").stdout.strip() == url
        assert caller.call({"inputs": [[1]]}).json() == {"outputs": [[3]]}
        (tmp_path / "model.pt2").write_text("cut short")
        broken = lab.jobkit("serve", tmp_path / "model.pt2", "--name", "scale", check=False)
        assert (
            broken.returncode and "so version 2 is still served" in broken.stderr and "Its last lines" in broken.stderr
        )
        assert calling.is_alive()
    finally:
        enough.set()
        calling.join()
    print(answers)
    assert answers.keys() == {'{"predictions":[[2.0]]}', '{"predictions":[[3.0]]}'}
    eventually(lambda: len(lab.pods("scale")) == 2)

    assert caller.call(None, url=url.removesuffix(":predict")).json()["model_version_status"][0]["version"] == "2"
    assert caller.call({"instances": [[1, 2, 3]]}).status_code == 400
    tensor = {"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [2]}
    second_protocol = url.replace("/v1/", "/v2/").replace(":predict", "/infer")
    assert caller.call({"inputs": [tensor]}, url=second_protocol).json()["outputs"][0]["data"] == [6]
    assert lab.client.volume.listing(".uploads")[1:] == []


@pytest.mark.slow
def test_a_public_savedmodel_answers_in_both_of_tensorflow_servings_forms(lab, tmp_path):
    maker = lab.submit("--no-code", "--image", "jobkit-tensorflow", "--", "python", "-c", SAVE)
    lab.jobkit("wait", maker)
    lab.jobkit("serve", f"{maker}:", "--public")
    assert "serves a model already" in refusal(lab.jobkit("serve", f"{maker}:", check=False))
    caller = Caller(lab, f"{maker}-model", tmp_path)
    rows = eventually(lambda: caller.call({"instances": [{"a": 2, "b": 3}, {"a": 4, "b": 5}]}, token=None))
    assert rows.json() == {"predictions": [{"sum": 5, "product": 6}, {"sum": 9, "product": 20}]}
    assert caller.call({"inputs": {"a": [2], "b": [3]}}, token=None).json() == {"outputs": {"sum": [5], "product": [6]}}
    assert "its inputs are a, b" in caller.call({"instances": [1]}, token=None).json()["error"]


@pytest.mark.slow
def test_any_declared_port_can_be_opened(lab, tmp_path):
    (tmp_path / "job.yaml").write_text("command: python -m http.server 8000\nports: 8000\ncpus: 0.1")
    (tmp_path / "large").write_bytes(content := os.urandom(5 << 20))
    job = lab.submit(tmp_path)
    lab.once_it_says(job, "Serving HTTP")
    lab.client.wait(job, "Running")
    assert "declares the ports 8000" in refusal(lab.jobkit("open", job, "--port", "22", check=False))
    with link("open", job) as url:
        assert requests.get(f"{url}/large", timeout=60).content == content
