# Each target sets up what it needs, in .venv.
PYTHON ?= python3
# A local folder of benchmark data (docs/benchmarks.md). Without it, benchmarks download and its tests skip.
LGN_DATA ?=

BIN := .venv/bin
DATA_FLAG := $(if $(LGN_DATA),--data $(LGN_DATA))

.PHONY: demo test lint cuda-check bench papers

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps torchlogix==0.2.2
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

bench: .venv/.ready
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.fit_steps $(DATA_FLAG)
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.inference $(DATA_FLAG)
	$(if $(LGN_DATA),$(BIN)/python -m benchmarks.refitting $(DATA_FLAG))
	$(if $(LGN_DATA),$(BIN)/python -m benchmarks.teachers $(DATA_FLAG))

papers: .venv/.ready
	$(BIN)/python -m benchmarks.papers $(DATA_FLAG)
