PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:/sbin
# Without bytecode, each of the tests' thousands of processes would compile our source anew.
unexport PYTHONDONTWRITEBYTECODE
LAB_CHECK = $(PYTHON) jobkit_ops/lab/requirements.py
# Ansible refuses the non-blocking streams that some CI systems hand it.
BLOCKING = $(PYTHON) -c 'import os; [os.set_blocking(stream, True) for stream in (1, 2)]' &&

# Two targets at once, each with its output in one piece.
TOGETHER = $(MAKE) --no-print-directory --jobs=2 --output-sync=target
ADAPTDL_TESTS = tests/api/test_adaptdl_webhook.py tests/api/test_elastic.py
SLOW_PARTS = $(addprefix test-slow-,unit trainers training formats services operations life releases systems)
SLOW_training = $(patsubst %,tests/lab/test_%.py,stock_code sweeps packages changes halt_and_resume watching gpus)
SLOW_formats = $(patsubst %,tests/lab/test_%.py,formats kubernetes_jobs slurm slurm_judge elastic)
SLOW_services = $(patsubst %,tests/lab/test_%.py,workflow terminals notifications manual) tests/lab/portal
SLOW_life = tests/slow/test_life_of_a_cluster.py
SLOW_releases = tests/slow/test_release.py tests/slow/test_upgrade.py
# A test's bundles take up to 13 GiB, and pytest would keep those of three runs.
TIDY = --override-ini=tmp_path_retention_policy=failed

.PHONY: setup system-packages bundle lock lab-check lab-bundle lab-up lab-down demo lint
.PHONY: test test-quick test-unit test-api test-adaptdl test-lab test-running-lab test-faults test-vms test-gpu bench
.PHONY: setup-slow test-slow $(SLOW_PARTS)

setup: .venv/installed

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing the Python packages, which takes about two minutes."
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip compiles on one core. Like pip, pass over files written for another Python.
	@.venv/bin/python -m compileall -qq -j0 .venv/lib || true
	@touch $@

system-packages:
	@scripts/system-packages

# BUNDLE holds options, as in: make bundle BUNDLE="--source upstream --os debian-12"
bundle: setup system-packages
	python -m jobkit_ops.bundle build $(BUNDLE)

lock: setup
	python -m jobkit_ops.bundle lock

lab-check:
	@$(LAB_CHECK)

lab-bundle:
	@if $(LAB_CHECK); then $(MAKE) --no-print-directory bundle; fi

lab-up: lab-check bundle
	python -m jobkit_ops.lab up

lab-down: setup
	python -m jobkit_ops.lab down

demo: lab-up
	@$(BLOCKING) ansible-playbook site.yml </dev/null
	@scripts/demo

lint: setup
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-logo
	@$(BLOCKING) ansible-lint --offline </dev/null
	scripts/lint-charts

test: .venv/pyvenv.cfg
	@+$(TOGETHER) setup system-packages
	@echo "The lab is built and tested beside the linters, the unit tests and the API tests."
	@+$(TOGETHER) test-lab lint test-unit test-api test-adaptdl

test-quick: setup system-packages
	@+$(TOGETHER) test-api test-adaptdl test-unit

test-unit:
	pytest tests/unit -m 'not slow'

test-api:
	pytest tests/api -m 'not slow' $(addprefix --ignore=,$(ADAPTDL_TESTS))

test-adaptdl:
	pytest $(ADAPTDL_TESTS)

test-lab: setup
	@+$(BLOCKING) scripts/on-fresh-lab $(MAKE) --no-print-directory test-running-lab

test-running-lab:
	pytest tests/lab -m 'side_by_side and not slow' --numprocesses=3 --dist=loadfile
	pytest tests/lab -m 'not side_by_side and not slow'

# The first test builds the lab. JOBKIT_FAULT_SEED chooses other faults.
test-faults: setup lab-bundle
	@$(BLOCKING) pytest tests/lab/faults </dev/null; status=$$?; python -m jobkit_ops.lab down; exit $$status

# The installed disks are kept in .lab-vms, so a second run starts at the jobs.
test-vms: setup lab-bundle
	@scripts/system-packages --slow
	@$(BLOCKING) pytest tests/vms --capture=no --timeout=7200 --durations=0 </dev/null

# The agent's tests need the card to themselves. docs/gpus.md says what GPU_PYTHON must hold.
test-gpu: export JOBKIT_GPU_PYTHON = $(GPU_PYTHON)
test-gpu: setup
	@test -x "$(GPU_PYTHON)" || { echo "Name a Python with PyTorch for CUDA: make test-gpu GPU_PYTHON=PATH" >&2; exit 2; }
	pytest tests/gpu/test_agent.py
	pytest tests/gpu --ignore=tests/gpu/test_agent.py --numprocesses=auto --maxprocesses=12 --dist=worksteal

# It takes hours, so a part that fails does not keep the later ones from running.
test-slow: setup-slow
	@$(MAKE) --no-print-directory --jobs=1 --keep-going $(SLOW_PARTS) test-faults

setup-slow: setup
	@scripts/system-packages --slow
	pip install --quiet --constraint constraints.txt --editable '.[slow]'

test-slow-unit: setup-slow
	pytest tests/unit tests/api -m slow

test-slow-trainers: setup-slow
	pytest tests/trainers

# Each part builds a lab of its own. `operations` has whatever the others do not.
test-slow-formats test-slow-services: export BUNDLE = --tensorflow
test-slow-training test-slow-formats test-slow-services: setup-slow
	@$(BLOCKING) scripts/on-fresh-lab pytest -m slow $($(@:test-slow-%=SLOW_%))

test-slow-operations: setup-slow
	@$(BLOCKING) scripts/on-fresh-lab pytest -m slow tests/lab \
		$(addprefix --ignore=,tests/lab/faults $(SLOW_training) $(SLOW_formats) $(SLOW_services))

test-slow-life: setup-slow lab-bundle
	@$(BLOCKING) pytest $(SLOW_life) </dev/null

test-slow-releases: setup-slow lab-bundle
	@$(BLOCKING) pytest $(TIDY) $(SLOW_releases) </dev/null

test-slow-systems: setup-slow lab-bundle
	@$(BLOCKING) pytest $(TIDY) tests/slow $(addprefix --ignore=,$(SLOW_life) $(SLOW_releases)) </dev/null

bench: lab-check bundle
	python -m jobkit_ops.lab down
	python benchmarks/placement.py
	python -m benchmarks.sharing
	python -m benchmarks.sharing.recovery
	@$(BLOCKING) python -m benchmarks.speed --plot build/bench/speed.png; status=$$?; python -m jobkit_ops.lab down; exit $$status
