PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := .venv/peers

.PHONY: demo test test-slow test-all test-arm test-clang test-lowest test-newest test-torch lint bench bench-release bench-sweep bench-threads bench-robust bench-report bench-files bench-domains bench-counts bench-genetics bench-grids bench-rolling bench-cluster bench-gpu simulate sanitize check-install

# An editable install follows the Python files by itself, and is redone when the C++ or the metadata change.
$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard cpp/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

$(PEERS): $(INSTALLED) benchmarks/requirements.txt
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	touch $@

demo: $(INSTALLED)
	$(BIN)/pcakit fit --scale examples/wine.csv --report wine-report.html

# Idle BLAS threads would spin, and take the other worker's core.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder
test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

test-all: $(INSTALLED)
	$(PYTEST)

test-arm: $(INSTALLED)
	bash .ci/arm $(ARGS)

# make test-newest NEWEST=/path/to/python
test-clang test-lowest test-newest test-torch: $(INSTALLED)
	bash .ci/elsewhere $(@:test-%=%) $(ARGS)

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund --silent
	touch $@

lint: $(INSTALLED) node_modules/installed
	node_modules/.bin/eslint src
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy --strict

# Each benchmark saves its tables in this file. With RESULTS= it only prints them.
RESULTS ?= benchmarks/results.md
BENCH := BENCH_RESULTS=$(RESULTS) $(BIN)/python -m benchmarks

# make bench ARGS="tall wide --repeats 9"
# make bench ARGS="summary --chart docs/images/speed.png"
bench: $(PEERS)
	$(BENCH).run $(ARGS)

# make bench-release ARGS="--commit main~5 small tall"
bench-release: $(INSTALLED)
	$(BENCH).release $(ARGS)

bench-sweep: $(INSTALLED)
	$(BENCH).sweep $(ARGS)

# make bench-threads ARGS="square --where"
bench-threads: $(INSTALLED)
	$(BENCH).threads $(ARGS)

# Rscript must be on the PATH, with rrcov.
bench-robust: $(INSTALLED)
	$(BENCH).robust

# chromium must be on the PATH.
bench-report: $(INSTALLED)
	$(BENCH).report $(ARGS)

# make bench-files ARGS="--folder /somewhere/roomy"
bench-files: $(INSTALLED)
	$(BENCH).files $(ARGS)

bench-domains: $(PEERS)
	$(BENCH).domains $(ARGS)

# plink2 must be on the PATH.
bench-genetics: $(PEERS)
	$(BENCH).genetics $(ARGS)

# make bench-grids ARGS="peers --times 500"
bench-grids: $(PEERS)
	$(BENCH).grids $(ARGS)

bench-rolling: $(INSTALLED)
	$(BENCH).rolling

bench-counts: $(PEERS)
	$(BENCH).counts $(ARGS)

bench-cluster: $(PEERS)
	$(BENCH).cluster $(ARGS)

# Install PyTorch first. make bench-gpu ARGS="--device cpu" needs no card.
bench-gpu: $(INSTALLED)
	$(BIN)/python -m pytest -q tests/sources/test_cards.py
	$(BENCH).gpu $(ARGS)

simulate: $(INSTALLED)
	$(BIN)/python -m benchmarks.simulations $(ARGS)

sanitize: $(INSTALLED)
	bash .ci/sanitize

check-install: $(INSTALLED)
	bash .ci/check-install
