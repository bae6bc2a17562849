# Each target sets up what it needs, in .venv.
PYTHON ?= python3
# torchlogix, the peer in the benchmarks, imports only on Python 3.12 and later.
BENCH_PYTHON ?= python3.12
# A local folder of benchmark data (docs/benchmarks.md). Without it, benchmarks download and its tests skip.
LGN_DATA ?=
# The version that the figures in the docs were measured with.
TORCH ?= torch==2.13.0

BIN := .venv/bin
DATA_FLAG := $(if $(LGN_DATA),--data $(LGN_DATA))

.PHONY: demo test lint cuda-check bench papers

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps torchlogix==0.2.2
	touch $@

.venv-bench/.ready: pyproject.toml
	$(BENCH_PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet '$(TORCH)' --editable . rich lightgbm
	.venv-bench/bin/python -m pip install --quiet --no-deps torchlogix==0.2.2
	touch $@

demo: .venv/.ready
	$(BIN)/lgn fit --config digits --out runs/digits
	$(BIN)/lgn export runs/digits/model --format verilog --out runs/digits/verilog
	$(BIN)/lgn test --config digits --out runs/digits

test: .venv/.ready
	LGN_DATA='$(LGN_DATA)' $(BIN)/python -m pytest -q

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

cuda-check: .venv/.ready
	$(BIN)/python -m lgn_lightning.kernels.cuda_check

bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks.training
	.venv-bench/bin/python -m benchmarks.layers
	.venv-bench/bin/python -m benchmarks.inference $(DATA_FLAG)
	$(if $(LGN_DATA),.venv-bench/bin/python -m benchmarks.refitting $(DATA_FLAG))

papers: .venv/.ready
	$(BIN)/python -m benchmarks.papers $(DATA_FLAG)
