PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PAPERS := claims/qwen claims/gemma claims/llama claims/descriptions claims/probing
# One thread for each worker, since they share the cores.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: claims gpu-check test test-quick lint compiled setup pins reference

claims: $(READY)
	$(BIN)/pytest $(PAPERS) -q --claims-html reports/paper.html
	$(BIN)/pytest claims/ioi -q --claims-html reports/ioi.html
	$(BIN)/pytest claims/smollm --claims-html reports/smollm.html --claims-json reports/smollm.json

test: lint compiled
	$(PYTEST) -ra tests

test-quick: lint compiled
	HF_HUB_OFFLINE=1 $(PYTEST) -q -m "not slow" tests

# Without a GPU, this runs at a tiny size.
gpu-check: $(READY)
	$(BIN)/python -m pytest -q -rfsP --show-capture=stdout tests/engine/test_gpu_paths.py tests/engine/test_gpu_parity.py \
		tests/engine/test_patching.py
	$(BIN)/python -m benchmarks.engine.gpu

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Tests start hundreds of processes, each of which would compile the package again under PYTHONDONTWRITEBYTECODE.
compiled: $(READY)
	$(BIN)/python -m compileall -q octopus_check

setup: $(READY)

# torch goes first, so that no other package chooses its build.
$(READY): pyproject.toml constraints.txt fixtures/smollm_sae/sae_weights.safetensors
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
# Its own dependencies would replace torch, and the tests need none of them.
	$(BIN)/pip install --quiet --no-deps dictionary-learning==0.1.0
	$(BIN)/python scripts/install_spacy_model.py
	touch $@

pins:
	$(BIN)/pip list --format freeze --exclude octopus-check --exclude en_core_web_sm --exclude pip | sed 's/+.*//' > constraints.txt

reference: $(READY)
	$(BIN)/octopus-check schema --markdown > docs/reference.md
	$(BIN)/python scripts/paper_table.py
