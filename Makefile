PYTHON ?= python3
PYTHON_TPU ?= python3.13
SUITE ?= demo
BACKEND ?= gpu gpu-fast
BIN := .venv/bin
# uv reads no pip configuration, so it is given pip's index and the system's certificates.
INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/python -m pip config get global.index-url 2>/dev/null))
INSTALL = $(BIN)/uv pip install --quiet --system-certs $(addprefix --default-index ,$(INDEX))

.PHONY: install run test test-gpu test-tpu lint docs leaderboard entries
.DEFAULT_GOAL := run

install: .venv/installed

# The default methods need no torch, which is most of the download, so it comes after the results.
run: .venv/installed-without-torch
	$(BIN)/cdsc-bench run --suite $(SUITE)
	@$(MAKE) --silent install

test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_OPTIONS)

# The tests that depend on the device for each BACKEND, and then the benchmark of the last.
BENCHMARK_OPTIONS = $(if $(filter cpu,$(BACKEND)),--model tiny --batches 1,--model bert-large --batches 100 --steps 1000)
test-gpu: .venv/installed-dev
	set -e; for backend in $(BACKEND); do \
	  CDSC_BENCH_TEST_BACKEND=$$backend $(BIN)/python -m pytest -m device tests/plugins/transformer \
	    -n auto --maxprocesses 8 --dist worksteal $(PYTEST_OPTIONS); \
	done
	$(BIN)/python benchmarks/speed/fine_tuning.py --backend $(lastword $(BACKEND)) --trainers tuned \
	  $(BENCHMARK_OPTIONS)

# torch_xla needs an older torch and Python, so it gets an environment of its own.
test-tpu: .venv-tpu/installed
	PJRT_DEVICE=CPU .venv-tpu/bin/pytest tests/plugins/transformer/test_tpu.py

.venv-tpu/installed: pyproject.toml | $(BIN)/uv
	$(PYTHON_TPU) -m venv .venv-tpu
	$(INSTALL) --python .venv-tpu -e '.[dev]' 'torch==2.9.0' 'torch_xla==2.9.0'
	touch $@

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

leaderboard: .venv/installed
	$(BIN)/python leaderboard/generate.py > leaderboard/README.md

# Measure the default methods' entries afresh. Their times are only as good as the machine is quiet.
entries: .venv/installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	for suite in amazon20 amazon20-shift amazon12 amazon-multi12 newsgroups6 \
	    reviews30 pheme5 crisis19 cls18; do \
	  $(BIN)/cdsc-bench run --suite $$suite --method no-adaptation --seeds 1 --no-mlflow \
	    --workspace $$scratch/warm-up; \
	  $(BIN)/cdsc-bench run --suite $$suite --seeds 10 --no-mlflow --workspace $$scratch; \
	  for method in no-adaptation kliep puiw ila mla; do \
	    $(BIN)/cdsc-bench submit $$method --suite $$suite --workspace $$scratch; \
	  done; \
	done
	$(MAKE) leaderboard

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed-without-torch: pyproject.toml | $(BIN)/uv
	printf 'torch\ntransformers\n' | $(INSTALL) --python .venv --excludes - -e .
	@touch $@

.venv/installed: pyproject.toml | $(BIN)/uv
	@echo "Installing torch and transformers, which only the neural methods need." >&2
	$(INSTALL) --python .venv -e .
	@touch $@ .venv/installed-without-torch

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --python .venv -e '.[dev]'
	@touch $@ .venv/installed .venv/installed-without-torch
