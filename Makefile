PYTHON ?= python3
# Upstream's pinned libraries have no builds for a Python after 3.11.
PINNED_PYTHON ?= python3.11
VENV := .venv
PINNED := .venv-pinned
SEED ?= 0
# Upstream pins old libraries, so it is installed without them.
UPSTREAM := --no-deps llava-torch==1.2.2.post1

.PHONY: setup demo test test-gpu lint setup-pinned test-pinned

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -e '.[dev]'
	$(VENV)/bin/pip install $(UPSTREAM)
	touch $@

demo: setup
	$(VENV)/bin/llava-perspective demo --out runs/demo-$(SEED) --seed $(SEED)

test: setup
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -n 2 --dist loadgroup

test-gpu: setup
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -n 4 -m gpu

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Upstream's own environment. Installing us must change nothing in it.
setup-pinned: $(PINNED)/.ready

$(PINNED)/.ready: pyproject.toml tests/upstream-pins.txt
	$(PINNED_PYTHON) -m venv $(PINNED)
	$(PINNED)/bin/pip install -r tests/upstream-pins.txt
	$(PINNED)/bin/pip install --no-build-isolation deepspeed==0.12.6
	$(PINNED)/bin/pip freeze --exclude-editable > $(PINNED)/before.txt
	$(PINNED)/bin/pip install -e '.[test]'
	! $(PINNED)/bin/pip freeze | grep -vxFf - $(PINNED)/before.txt
	$(PINNED)/bin/pip install $(UPSTREAM)
	touch $@

test-pinned: setup-pinned
	OMP_NUM_THREADS=1 $(PINNED)/bin/pytest -n 2 --dist loadgroup \
		tests/modeling tests/hosts tests/workflows/test_train.py tests/test_curriculum.py tests/tokens
