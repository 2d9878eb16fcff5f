PYTHON ?= $(if $(shell command -v python3.15),python3.15,python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq
# The public FIMI files; see datasets/README.md.
FIMI ?= $(firstword $(wildcard datasets/fimi ../shared/data/fimi) datasets/fimi)
BENCH ?= compare all
SECONDS ?= 120

CYTHON := $(shell find kdci -name '*.pyx' -o -name '*.pxd')
NATIVE := $(CYTHON) kdci/runtime/intrinsics.h setup.py

# A copy of the project, built with bounds checks, ASan and UBSan.
SANITIZED := build/sanitized
COPY_SOURCES = tar c --exclude '*.so' --exclude __pycache__ kdci tests benchmarks datasets/*.* docs \
	README.md CHANGELOG.md LICENSE setup.py pyproject.toml | tar x -C $(SANITIZED)
IN_SANITIZED = cd $(SANITIZED) && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(abspath $(BIN))/python

.PHONY: build dev run test test-spark lint sanitize fuzz bench docs dist clean

build: $(VENV)/.installed
	@$(MAKE) --silent --no-print-directory $(VENV)/.built
	@$(BIN)/python -m compileall -q kdci

$(VENV)/.installed: pyproject.toml
	@command -v $(CXX) >/dev/null || { echo "kdci needs a C++ compiler, such as g++" >&2; exit 1; }
	@echo "Installing kdci in $(VENV) and compiling its kernels, which takes a minute or two..."
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --group build
	@$(INSTALL) --no-build-isolation --editable .
	@touch $@ $(VENV)/.built

$(VENV)/.built: $(NATIVE)
	@echo "Compiling the changed kernels..."
	@$(BIN)/python setup.py --quiet build_ext --inplace
	@touch $@

dev: build $(VENV)/.dev

$(VENV)/.dev: $(VENV)/.installed
	@echo "Installing the test and lint tools..."
	@$(INSTALL) --group dev
	@touch $@

run: build
	$(BIN)/kdci mine datasets/shop.dat 5% --min-length 2 --top 10

test: dev
	FIMI=$(FIMI) $(BIN)/pytest -q --numprocesses auto

$(VENV)/.spark: $(VENV)/.installed
	$(INSTALL) --no-build-isolation --editable '.[spark]'
	touch $@

test-spark: dev $(VENV)/.spark
	@command -v java >/dev/null || test -n "$$JAVA_HOME" \
		|| (apt-get update && apt-get install -y default-jre-headless)
	$(BIN)/pytest -q tests/spark

$(SANITIZED)/.built: $(NATIVE) | dev
	mkdir -p $(SANITIZED)
	$(COPY_SOURCES)
	cd $(SANITIZED) && KDCI_SANITIZE=1 $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	touch $@

sanitize: $(SANITIZED)/.built
	$(COPY_SOURCES)
	$(IN_SANITIZED) -m pytest -q --numprocesses auto -m 'not peak_memory' $(TESTS)

fuzz: $(SANITIZED)/.built
	$(COPY_SOURCES)
	$(IN_SANITIZED) -m tests.fuzz $(SECONDS)

docs: dev
	$(BIN)/python -m tests.test_docs > docs/commands.md
	$(BIN)/python -m benchmarks.chart

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy
	$(BIN)/python -m tests.check_stubs

bench: dev
	$(BIN)/python -m benchmarks.$(BENCH) --public $(FIMI)

dist: dev
	$(BIN)/python -m build

clean:
	rm -rf build dist $(VENV) *.egg-info
	find kdci -name '*.so' -delete
