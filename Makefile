# uv builds .venv from the lock file. Where uv is missing, it is installed into .tools first.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/bin/uv)
BIN := .venv/bin
# Tests start many processes, which would each compile the modules again.
unexport PYTHONDONTWRITEBYTECODE
# Two test processes fill two cores, and idle BLAS threads would spin.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: setup demo test test-full lint docs

setup: | $(UV)
	$(UV) sync --locked --inexact --quiet

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

demo: setup
	mkdir -p output
	$(BIN)/rmtdist example digits output/digits.csv
	$(BIN)/rmtdist spectrum output/digits.csv --labels digit --plot output/spectrum.png
	$(BIN)/rmtdist cluster output/digits.csv -k 10 --labels digit \
		--out output/clusters.zarr --overwrite --plot output/clusters.png

test: setup
	$(PYTEST) -m "not full"

# These tests also need PyTorch, which takes several GB.
test-full: setup
	$(UV) sync --locked --inexact --quiet --extra features
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From scratch, since a page that has not changed would not repeat its warnings.
docs: setup
	$(UV) sync --locked --inexact --quiet --group docs
	rm -rf output/manual
	$(BIN)/sphinx-build --quiet --fail-on-warning docs output/manual
