# Needs only Python 3.11 or later, make and git. Everything else goes into .venv.
PYTHON ?= python3
UV := uv==0.13.15
BIN := .venv/bin

export PATH := $(CURDIR)/$(BIN):$(PATH)
export DO_NOT_TRACK ?= 1
export DVC_NO_ANALYTICS ?= 1
export HF_HUB_DISABLE_TELEMETRY ?= 1
export MLFLOW_DISABLE_TELEMETRY ?= true
export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: setup demo repro up down test test-gpu test-services test-slow ci lint docs pin

setup: .venv/ready

.venv/ready: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(UV)
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --requirement requirements.txt --editable .
	touch $@

demo: setup
	$(BIN)/faithful-agent audit demo --agent from_memory --guard --max-steps 30

repro: setup
	$(BIN)/dvc repro

up down: setup
	$(BIN)/faithful-agent stack $@

test: setup
	$(BIN)/pytest -m "not slow"

test-slow: setup
	$(BIN)/pytest -m slow

# Needs Docker with Compose, debootstrap, micromamba, pdsh, sshd, Slurm and root. See CONTRIBUTING.md.
SERVICES := --override-ini addopts=--import-mode=importlib -ra --exitfirst
test-services: setup
	$(BIN)/pytest $(SERVICES) tests/services

# Those three and `lint`, in parts that `make --jobs` deals out, the longest first. Each test is in just one part.
SMOKE := tests/pipeline/test_pipeline.py
NO_STACK := $(addprefix tests/services/test_,ranks.py slurm.py wheel.py)
MODELS := tests/engine tests/method
part.stack := $(SERVICES) tests/services $(addprefix --ignore=,$(NO_STACK))
part.flows := -m slow tests/pipeline --ignore=$(SMOKE)
part.smoke := $(SMOKE)
part.others := -m slow $(addprefix --ignore=,tests/pipeline $(MODELS))
part.quick := -m "not slow" --ignore=$(SMOKE)
part.models := -m slow $(MODELS)
part.cluster := $(SERVICES) $(NO_STACK)

ci: $(addprefix ci-,stack flows smoke others quick models cluster) lint

ci-%: setup
	$(BIN)/pytest --durations=25 $(part.$*)

# Runs in the Python that you give it, without `setup`. See docs/training.md.
test-gpu: export PYTHONPATH := $(CURDIR)/components
test-gpu: export HF_HUB_OFFLINE := 1
test-gpu:
	@$(PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU")'
	$(PYTHON) -m pytest --noconftest tests/gpu
	$(PYTHON) benchmarks/gpu_step.py --steps 1

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python docs/reference.py > docs/reference.md

# After a change to the dependencies in pyproject.toml. Pins that still fit are kept.
pin: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate --no-header \
		--output-file requirements.txt pyproject.toml
