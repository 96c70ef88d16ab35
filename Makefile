PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/soundscheme demo

test: $(VENV)/installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# mypy reads the training code too, so this needs torch. With it come all that tests would otherwise skip for.
lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip$(PYTHON_VERSION):
	@$(PYTHON) -c '' 2>/dev/null || { \
	  echo "error: $(PYTHON) was not found. Install Python $(PYTHON_VERSION) from python.org, or with" \
	    "'uv python install $(PYTHON_VERSION)' or 'pyenv install $(PYTHON_VERSION)', or run 'make PYTHON=/path/to/python'." >&2; \
	  exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/pip$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/installed-lint: pyproject.toml | $(BIN)/pip$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable '.[test,lint,train,postgres]' lhotse
	touch $@
