PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
EXTRAS ?=
comma := ,
# uv finds or downloads the interpreter, so any python3 is enough to start. Without a uv on the PATH, one is installed.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
INSTALL := $(UV) pip install --quiet --compile-bytecode
HAS_GPU := $(shell nvidia-smi >/dev/null 2>&1 && echo 1)

.PHONY: install test test-servers lint demo judge

install: .venv/.base $(addprefix .venv/.extra-,$(subst $(comma), ,$(EXTRAS)))

# Outside the checkout, where a version manager does not apply .python-version.
.venv-uv/bin/uv:
	@cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	@.venv-uv/bin/pip install --quiet uv

.PRECIOUS: %/.python-$(PYTHON_VERSION)
%/.python-$(PYTHON_VERSION): | $(UV)
	@$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $* 2>/dev/null || { \
		echo "Peripheral needs Python $(PYTHON_VERSION), and uv could not find or download it: install python$(PYTHON_VERSION)" >&2; \
		exit 1; }
	@touch $@

.venv/.base: pyproject.toml .venv/.python-$(PYTHON_VERSION)
	$(INSTALL) --python .venv --editable .
	@touch $@

.venv/.extra-%: .venv/.base
	$(INSTALL) --python .venv --editable '.[$*]'
	@touch $@

# Unsloth requires older versions of torch, transformers, trl and datasets, so it gets its own environment.
.venv/.extra-unsloth: pyproject.toml .venv-unsloth/.python-$(PYTHON_VERSION) | .venv/.base
	$(INSTALL) --python .venv-unsloth --editable '.[unsloth]'
	@touch $@

.venv/.extra-train .venv/.extra-dev: | .venv/.torch

# PyPI's torch for Linux includes 3 GB of CUDA libraries. Without a GPU, try PyTorch's CPU build first;
# if its index is unreachable, the extra installs PyPI's build, which also runs on a CPU.
.venv/.torch: .venv/.python-$(PYTHON_VERSION)
	@$(if $(HAS_GPU),true,$(INSTALL) --python .venv --torch-backend cpu torch 2>/dev/null || true)
	@touch $@

test: .venv/.extra-dev
	$(BIN)/pytest -q

# Each server gets its own environment: Ollama crashes if it loads llama.cpp's build of ggml.
.venv-servers/%:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge '$*=*=cpu*'

SERVER_ENVIRONMENTS = $(if $(shell command -v ollama),,.venv-servers/ollama) \
	$(if $(shell command -v llama-server),,.venv-servers/llama.cpp)

test-servers: .venv/.extra-dev $(SERVER_ENVIRONMENTS)
	PATH="$$PATH:$(CURDIR)/.venv-servers/ollama/bin:$(CURDIR)/.venv-servers/llama.cpp/bin" $(BIN)/pytest -q -m servers

lint: .venv/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.base
	@$(BIN)/python -m bench demo

# Fits the default judge's head again; READER=1 also fine-tunes its reader. docs/judge.md has the details.
judge: .venv/.extra-train
	$(BIN)/python -m train.judge --install $(if $(READER),--reader) $(call option,--sources,$(SOURCES))

include factory.mk
