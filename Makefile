# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PYTHONS ?= python3.11 python3.12
DATA ?= ../shared/data
SIZE ?= 1.7B
FUZZ_SECONDS ?= 600
LLAMA ?= 'llama.cpp=9222=cpu*'
SHELLCHECK ?= shellcheck=0.11.0
# A file's tests share their runs, and so stay in one process.
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile
# The models are tiny, so making good machine code for them takes longer than running it.
QUICK := JAX_DISABLE_MOST_OPTIMIZATIONS=1 XLA_FLAGS=--xla_cpu_use_fusion_emitters=false
INSTALL := $(BIN)/pip install --quiet --no-compile
# Modules are compiled as they are first imported. Were that not kept, each process would spend seconds on it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-docs test-released test-install test-peers test-llama test-pods test-tpu lint bench bench-scaling bench-gpu bench-pod bench-grading bench-checks bench-forest bench-report fuzz

demo: install
	$(BIN)/tdgrok demo

install: .venv/.run

test: .venv/.dev
	$(QUICK) $(PYTEST)

# These run the notebooks, and the commands that the docs show.
test-docs: .venv/.dev
	$(PYTEST) --dist=worksteal tests/manual

# These store work with the released commit, from git's history, and resume it with this one.
test-released: .venv/.dev
	$(QUICK) $(BIN)/pytest tests/released

# For each of PYTHONS, these install a wheel and the last commit in clean environments, and run the demo there.
test-install: .venv/.dev
	PYTHONS="$(PYTHONS)" $(BIN)/pytest tests/install

# These compare with math-verify and with transformers on torch, run the examples, and download SmolLM2-135M-Instruct.
test-peers: .venv/.peers
	$(BIN)/pytest tests/peers

# These start llama.cpp's server on loopback, with SmolLM2-135M-Instruct as the teacher.
test-llama: .venv/.llama
	$(BIN)/pytest tests/llama

# These start several processes, and servers that stand in for a bucket, on loopback.
test-pods: .venv/.dev
	JAX_PLATFORMS=cpu $(QUICK) $(BIN)/pytest tests/pods

# These compile for TPU slices with libtpu, and need no TPU.
test-tpu: .venv/.tpu
	JAX_PLATFORMS=cpu $(BIN)/pytest tests/tpu

lint: .venv/.dev .venv/.shellcheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$$PATH:$(CURDIR)/.venv/shellcheck/bin" shellcheck .ci/run launch/*.sh

# TRL and Tunix get environments of their own in .venv/peers. It takes 35 minutes on 2 cores, and 24 GiB.
bench: install
	$(BIN)/python -m benchmarks.speed $(DATA)

bench-scaling: install
	$(BIN)/python -m benchmarks.speed $(DATA) --scaling

# It installs nothing, as it must work with no network. PYTHON needs JAX and torch for CUDA, transformers and pytest.
bench-gpu:
	$(PYTHON) -m benchmarks.gpu --size $(SIZE)

bench-pod: install
	$(BIN)/python -m benchmarks.pod_roofline

bench-grading: .venv/.peers
	$(BIN)/python -m benchmarks.grading $(DATA)/grading

bench-checks: install
	$(BIN)/python -m benchmarks.checks $(DATA) --public

bench-forest: install
	$(BIN)/python -m benchmarks.large_forest
	$(BIN)/python -m benchmarks.slow_teacher

bench-report: .venv/.dev
	$(BIN)/python -m benchmarks.large_report

fuzz: .venv/.dev
	$(INSTALL) atheris==3.0.0
	$(BIN)/python benchmarks/fuzz_verifiers.py $(FUZZ_SECONDS)
	$(BIN)/python benchmarks/fuzz_readers.py $(FUZZ_SECONDS)

.venv/.run: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tdgrok needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.txt -e .
	touch $@

.venv/.dev: .venv/.run requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	touch $@

.venv/.peers: .venv/.dev
	$(INSTALL) -c requirements.txt torch==2.13.0 math-verify==0.9.0 trl==1.20.0 reasoning-gym==0.1.25
	touch $@

.venv/.tpu: .venv/.dev
	$(INSTALL) -c requirements.txt 'libtpu==0.0.42.*'
	touch $@

.venv/.llama: .venv/.dev
	$(INSTALL) -c requirements.txt gguf==0.19.0
	$(call program,llama-server,llama,$(LLAMA))
	touch $@

.venv/.shellcheck: .venv/.run
	$(call program,shellcheck,shellcheck,$(SHELLCHECK))
	touch $@

# $(call program,NAME,FOLDER,PACKAGE) installs a program from conda-forge in .venv/FOLDER, unless it is on PATH.
define program
@command -v $(1) || command -v micromamba || { echo "put $(1) or micromamba on PATH" >&2; exit 1; }
command -v $(1) || test -x .venv/$(2)/bin/$(1) || \
  micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/$(2)" --override-channels -c conda-forge $(3)
endef
