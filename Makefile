PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = echo "Installing the packages, which takes a few minutes. The log is .venv/install.log."; \
	$(BIN)/python -m pip install $(PIP_OPTIONS) --editable $(1) >.venv/install.log 2>&1 || \
	{ tail -n 20 .venv/install.log; exit 1; }

.PHONY: demo test lint bench verify verify-cluster slurm-start slurm-stop ffmpeg unar chromium

demo: .venv/installed
	@$(BIN)/snakemake demo

test: .venv/installed-dev ffmpeg unar chromium
	$(BIN)/pytest --numprocesses logical --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/installed-bench ffmpeg
	$(BIN)/python -m benchmarks "$$ACTIONMILL_TEST_DATA" $(PARTS)

verify: .venv/installed
	$(BIN)/python -m benchmarks.verify "$$ACTIONMILL_TEST_DATA" $(MODELS)

verify-cluster: .venv/installed-dev
	tests/slurm.sh start_two_nodes
	trap 'tests/slurm.sh stop' EXIT; $(BIN)/pytest tests/test_slurm_nodes.py

slurm-start slurm-stop:
	tests/slurm.sh $(@:slurm-%=%)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "actionmill needs Python 3.11 or later: make PYTHON=python3.12 ..."; exit 1; }
	@$(PYTHON) -m venv .venv

# Without an NVIDIA GPU, torch's CPU build spares gigabytes. If it cannot be had, the usual one follows.
CPU_TORCH = [ "$$(uname)" != Linux ] || command -v nvidia-smi >/dev/null || [ -e /dev/nvidiactl ] || \
	$(BIN)/python -m pip install --retries 0 --timeout 10 --no-deps --index-url $(TORCH_INDEX) \
	'torch>=2.14' torchvision >.venv/install-torch.log 2>&1 || true

.venv/installed: pyproject.toml | $(BIN)/python
	@$(CPU_TORCH)
	@$(call INSTALL,.)
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	@$(call INSTALL,'.[$*]')
	@touch $@ .venv/installed

ffmpeg: OTHERWISE = 'conda install ffmpeg'
unar: OTHERWISE = 'conda install unrar'
unar: EQUIVALENT = unrar
ffmpeg unar:
	@for program in $@ $(EQUIVALENT); do command -v $$program >/dev/null && exit; done; { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo -n); \
		if command -v brew >/dev/null; then brew install $@; \
		else $$sudo apt-get update -qq && $$sudo apt-get install -qq -y $@; fi; \
	} || { \
		echo "This needs the $@ program, which could not be installed from here. Install it"; \
		echo "with 'sudo apt-get install $@', 'brew install $@' or $(OTHERWISE)."; \
		exit 1; \
	}

# The tests of the pages drive a browser.
chromium:
	@command -v chromedriver >/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo -n); \
		$$sudo apt-get update -qq && $$sudo apt-get install -qq -y chromium chromium-driver; \
	} || { \
		echo "This needs Chromium or Chrome, and its chromedriver, on the PATH. Install them with"; \
		echo "'sudo apt-get install chromium chromium-driver' or 'brew install chromedriver'."; \
		exit 1; \
	}
