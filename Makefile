# Each target sets up what it needs in $(VENV), from PyPI. The gpu- targets install nothing:
# they use $(PYTHON) as it is, since a GPU machine comes with packages that match its driver.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(@D)
export UV_COMPILE_BYTECODE ?= 1

# Some tests run on other versions of Python: let uv find those that pyenv has installed.
PYENV_ROOT ?= $(HOME)/.pyenv
export PATH := $(PATH)$(subst $() :,:,$(addprefix :,$(wildcard $(PYENV_ROOT)/versions/3.*/bin)))

.PHONY: demo examples test test-slow test-numpy test-simulator test-newest lint format
.PHONY: bench promise audit fuzz fuzz-python mutants gpu-check gpu-bench
.PHONY: emulator test-emulated test-emulated-all

# Find the corners in a photograph: make demo [IMAGE=path]
demo: $(VENV)/.has-examples
	@$(BIN)/python examples/corners.py $(if $(value IMAGE),-- "$$DEMO_IMAGE")
demo: export DEMO_IMAGE := $(value IMAGE)
unexport IMAGE

# Run the solvers and the image pipeline, and save their pictures in output/.
SOLVERS := cavity_flow lattice_boltzmann gray_scott fdtd euler denoise two_stream coins
examples: $(VENV)/.has-examples
	for solver in $(SOLVERS); do $(BIN)/python examples/$$solver.py || exit; done

# The targets below pass ARGS on, as in: make bench ARGS="harris --peers numpy"
test: $(VENV)/.has-dev
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

test-slow: $(VENV)/.has-dev
	$(BIN)/python -m pytest -m slow $(ARGS)
	$(if $(ARGS),,FUSEJIT_THOROUGH_TESTS=1 $(BIN)/python -m pytest property_tests)

test-numpy: $(VENV)/.has-dev
	$(BIN)/python -m property_tests.numpys_tests $(ARGS)

test-simulator: $(VENV)/.has-dev
	NUMBA_ENABLE_CUDASIM=1 $(BIN)/python -m pytest $(or $(ARGS),tests/test_smoke.py)

# The newest Python and NumPy get an environment of their own. The front end is what depends most
# on the versions of both.
NEWEST_PYTHON ?= 3.14
NEWEST_TESTS := property_tests/test_python.py tests/test_smoke.py tests/recording tests/replay
test-newest: $(VENV)-newest/.has-dev
	$(VENV)-newest/bin/python -m pytest --numprocesses auto --dist worksteal \
		$(or $(ARGS),$(NEWEST_TESTS))

# The tests for a GPU, on an emulated one. CI runs a sample, with each card on a core of its own.
EMULATED := tools/emulated_gpu/run
CARDS ?= h100 a100 4090 t4
SAMPLE_h100 := tests/runtime/test_cuda.py \
	$(patsubst %,tests/gpu/test_%.py,emulator device_arrays other_libraries capturing choice compiled_loops)
SAMPLE_t4 := tests/gpu/test_schedulers.py tests/gpu/test_residency.py \
	-k "tiles or transposed or odd or columns or crosses"
emulator:
	$(EMULATED) true

test-emulated: $(VENV)/.has-dev emulator
	$(MAKE) --jobs 2 --keep-going --output-sync emulated-h100 emulated-t4

emulated-%:
	EMULATED_GPU=$* $(EMULATED) $(BIN)/python -m pytest --gpu -p no:cacheprovider $(SAMPLE_$*)

test-emulated-all: $(VENV)/.has-dev
	for card in $(CARDS); do \
		EMULATED_GPU=$$card $(EMULATED) $(BIN)/python -m pytest --gpu --numprocesses auto $(ARGS) || exit; \
	done

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Fail if the decorator makes any whole program slower than it promises.
promise: $(VENV)/.has-examples
	$(BIN)/python -m benchmarks.whole --promise $(ARGS)

audit: $(VENV)/.has-dev
	$(BIN)/python -m benchmarks.audit $(ARGS)

fuzz: $(VENV)/.has-dev
	$(BIN)/python -m property_tests.fuzz $(ARGS)

fuzz-python: $(VENV)/.has-dev
	$(BIN)/python -m property_tests.python_fuzzer $(ARGS)

mutants: $(VENV)/.has-dev
	$(BIN)/python -m property_tests.mutants $(ARGS)

gpu-check:
	$(PYTHON) -m pytest --gpu --continue-on-collection-errors $(ARGS)

gpu-bench:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.has-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[$*]"
	@touch $@

# PyTorch comes through pip, so that pip's settings can choose a build without CUDA's gigabytes.
$(VENV)/.has-bench: pyproject.toml | $(BIN)/uv
	$(BIN)/python -m pip install --quiet "torch==2.13.0"
	$(INSTALL) --editable ".[bench]"
	@touch $@

$(VENV)-newest/.has-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(@D)
	$(INSTALL) --editable ".[dev]" "numpy==2.5.*"
	@touch $@
