VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
LEROBOT_PYTHON ?= python3.12
LEROBOT_VENV ?= .venv-lerobot

.PHONY: run test test-slow test-lerobot lint docs clean

run: $(VENV)/.package  ## the three stages; pictures go to out/
	$(BIN)/so101-envs run --out out --force $(ARGS)

test: $(VENV)/.extra-test
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/.extra-test  ## the long end-to-end tests
	$(PYTEST) -m slow $(ARGS)

test-lerobot: $(LEROBOT_VENV)/.installed  ## those that `test` skips without LeRobot and Ray
	$(LEROBOT_VENV)/bin/python -c 'import lerobot, ray, sybil'
	$(LEROBOT_VENV)/bin/pytest tests/collect tests/integrations/test_lerobot*.py \
		tests/real/test_deploy.py tests/real/test_deploy_safety.py $(ARGS)

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.extra-docs  ## the site, in build/docs; a broken link or anchor fails it
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs . build/docs

clean:
	rm -rf $(VENV) $(LEROBOT_VENV) build dist out

# The package alone. Each other target adds the extra that it needs to the same environment.
$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install torch==2.13.0
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.extra-%: $(VENV)/.package
	$(BIN)/pip install --editable '.[$*]'
	touch $@

# LeRobot brings a CUDA build of torch, 6 GB in all, which uv installs much faster than pip.
$(LEROBOT_VENV)/.installed: pyproject.toml
	$(LEROBOT_PYTHON) -m venv $(LEROBOT_VENV)
	$(LEROBOT_VENV)/bin/pip install uv
	$(LEROBOT_VENV)/bin/uv pip install --python $(LEROBOT_VENV) --editable '.[lerobot,ray]' \
		'pytest>=9,<10' 'sybil>=10.2,<11'
	touch $@
