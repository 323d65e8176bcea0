# Needs Python 3.11 or later. Everything else goes into .venv.
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
# Or pyarrow would load the system's C++ library, which is too old for conda-forge's torch.
MODELS_PYTEST := LD_LIBRARY_PATH=$(CURDIR)/.venv-models/lib .venv-models/bin/pytest -q
ENGINES_PYTEST := infra/loopback-only env HF_HUB_OFFLINE=1 $(MODELS_PYTEST) -m models --durations 5
SIDE_BY_SIDE := --jobs 2 --output-sync --keep-going
# For check-gpu, which installs nothing: the first Python that has torch.
TORCH_PYTHON ?= $(shell for python in $(BIN)/python python3 \
	'env LD_LIBRARY_PATH=$(CURDIR)/.venv-models/lib .venv-models/bin/python'; do \
	$$python -c 'import importlib.util as u; assert u.find_spec("torch")' 2>/dev/null && echo $$python && break; done)
DATA ?= ../shared/data
# Or each of the tests' many processes would compile calve from its source.
unexport PYTHONDONTWRITEBYTECODE
# A folder's time changes when a file is added to it, and the editable install links files one by one.
FOLDERS := $(shell find app catalog jobs sql tables transforms -type d -not -name __pycache__)

.PHONY: example test check check-gpu test-install test-heavy test-engines test-services benchmarks \
	install-programs install-heavy install-engines only-heavy only-conformance only-engines only-models

example: .venv/installed
	$(BIN)/calve run examples/quickstart/job.yaml
	rm -rf out/example
	$(BIN)/calve export out/example --corpus example
	$(BIN)/calve verify out/example

# Stealing keeps neighbours in one process, so that a file's fixtures and kernels are mostly made once.
test: .venv/installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p calve
	$(BIN)/lint-imports --no-logo

check-gpu:
	@test -n "$(TORCH_PYTHON)" || { echo "Name a Python that has torch: make check-gpu TORCH_PYTHON=..."; exit 1; }
	$(TORCH_PYTHON) -m benchmarks.check_gpu

test-install: .venv/installed
	$(BIN)/pytest -q -m install

test-heavy: install-heavy
	$(MAKE) only-heavy

test-engines: install-engines
	$(MAKE) $(SIDE_BY_SIDE) only-conformance only-models only-engines

# The longest first, so that both cores are busy to the end. To save five minutes, the whole conformance job runs on
# Spark through Connect alone. Smaller tests use a classic session.
test-services: install-heavy install-engines
	$(MAKE) $(SIDE_BY_SIDE) only-conformance only-models only-engines only-heavy \
		LEFT_OUT='--deselect tests/jobs/engines/test_conformance.py::test_the_same_rows_and_digest[spark]'

install-programs: .venv/installed
	infra/install-programs

install-heavy: install-programs
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[bloom,fineweb,s3,trafilatura]' \
		boto3 kubernetes-validate
	infra/install-consumers

install-engines: install-programs
	infra/install-models

only-heavy:
	$(BIN)/pytest -q -m 'heavy or (slow and not models)' --numprocesses 2 --dist loadfile --durations 5

only-conformance:
	set -f; $(ENGINES_PYTEST) tests/jobs/engines/test_conformance.py $(LEFT_OUT)

only-engines:
	$(ENGINES_PYTEST) tests/jobs/engines --ignore tests/jobs/engines/test_conformance.py

only-models:
	$(MODELS_PYTEST) tests/transforms/text/test_tokenizer.py tests/jobs/export/test_tokens.py
	$(MODELS_PYTEST) -m models --durations 5 tests/transforms/pii/test_pii.py tests/jobs/models

benchmarks: .venv/installed
	$(BIN)/python benchmarks/speed.py $(DATA) $(OPTIONS)

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "calve needs Python 3.11 or later. Name one with: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt $(FOLDERS) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		--editable '.[pii]' --group dev --reinstall-package calve
	@touch $@
