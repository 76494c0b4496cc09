PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := jaxnet/ops/bags
NATIVE := $(wildcard $(KERNEL)/*.cc $(KERNEL)/*.h jaxnet/nn/*.cc jaxnet/nn/*.h) jaxnet/data/features/loops.cc
# Where test-versions keeps its environments, and the newest Python that onnxruntime has a wheel for.
ENVS ?= $(VENV)
NEWEST_PYTHON ?= 3.14
TESTS ?= -n 2 --dist loadfile

.PHONY: test-text-encoder test-docs test-integrations test-versions test-lowest test-newest
.PHONY: demo test test-s3 fuzz test-slow test-no-kernel test-asan test-onnx-model check docs conformance \
	onnx-score bench gpu

demo: $(VENV)/.installed
	$(BIN)/jaxnet demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m slow --timeout 1800

test-docs: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 -m "" tests/manual

# Other people's clients and trackers, which are too heavy for the `dev` extra.
test-integrations: $(VENV)/.installed-dev
	$(BIN)/pip install -q "tritonclient[http]" schemathesis tensorboard optuna mlflow-skinny alembic
	$(BIN)/python -m pytest -q -m slow tests/server tests/integrations

test-no-kernel: $(VENV)/.installed-dev
	JAXNET_KERNELS=0 $(MAKE) test

test-versions: test-lowest test-newest

# Pins each lower bound in pyproject.toml. onnx needs a later protobuf, so ours is tried afterwards.
test-lowest: | $(ENVS)/lowest
	sed -n '/^\[project\]/,/^dev =/p' pyproject.toml | sed 's/\[standard\]//' \
		| grep -oE '[A-Za-z][A-Za-z0-9_-]+>=[0-9.]+' \
		| sed 's/>=/==/' > $(ENVS)/lowest/bounds.txt
	grep -v protobuf $(ENVS)/lowest/bounds.txt > $(ENVS)/lowest/pins.txt
	$(ENVS)/lowest/bin/python -m pip install -q -e ".[dev]" -c $(ENVS)/lowest/pins.txt
	$(ENVS)/lowest/bin/python -m pytest -q $(TESTS)
	$(ENVS)/lowest/bin/python -m pip install -q --no-warn-conflicts protobuf -c $(ENVS)/lowest/bounds.txt
	$(ENVS)/lowest/bin/python -m pytest -q tests/core/test_messages.py tests/store/test_saved_versions.py

test-newest: | $(ENVS)/newest
	$(ENVS)/newest/bin/python -m pip install -q -U --upgrade-strategy eager -e ".[dev]"
	$(ENVS)/newest/bin/python -m pytest -q $(TESTS)

$(ENVS)/lowest:
	python3.11 -m venv $@ || micromamba create -q -y -p $(abspath $@) -c conda-forge python=3.11 pip

$(ENVS)/newest:
	python$(NEWEST_PYTHON) -m venv $@ || \
		micromamba create -q -y -p $(abspath $@) -c conda-forge python=$(NEWEST_PYTHON) pip

# Python is not built with the sanitizer, so its runtime is preloaded and leaks are not reported.
test-asan: $(VENV)/.installed-dev
	$(BIN)/python $(KERNEL)/build.py $(VENV)/kernel-asan.so -O1 -g -fsanitize=address
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 JAXNET_KERNELS=$(VENV)/kernel-asan.so \
	$(BIN)/python -m pytest -q -s tests/engine/test_bags.py tests/data/test_keys.py \
		tests/nn/test_kernels.py -k "kernel or threads or native"

test-onnx-model: $(VENV)/.installed-dev
	$(BIN)/pip install -q huggingface_hub
	$(BIN)/python -m pytest -q -m slow -s tests/onnx/test_real_model.py

test-text-encoder: $(VENV)/.installed-dev
	$(BIN)/pip install -q -e ".[text]"
	JAXNET_DOWNLOADS=1 $(BIN)/python -m pytest -q tests/data/test_text_encoder.py

# Needs SeaweedFS's `weed` on the PATH or in WEED; conda-forge's package is called seaweedfs.
test-s3: $(VENV)/.installed-dev
	command -v $${WEED:-weed}
	$(BIN)/python -m pytest -q -m slow tests/data/test_s3.py

fuzz: $(VENV)/.installed-dev
	$(BIN)/python tests/data/fuzz.py

check: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python docs/generate_operators.py --check
	$(BIN)/python docs/generate_api.py --check

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/generate_operators.py
	$(BIN)/python docs/generate_api.py

# The first run downloads the wheel that holds Caffe2's tests (880 MB).
conformance: $(VENV)/.installed-dev
	$(BIN)/python tests/upstream/run.py seeds core layers sparse dense later --at-least 0.9

onnx-score: $(VENV)/.installed-dev
	$(BIN)/python tests/upstream/onnx_score.py jaxnet.onnx.backend

bench: $(VENV)/.installed
	$(BIN)/python benchmarks/whole_job.py --breakdown fbgemm lightgbm
	$(BIN)/python benchmarks/compare.py fbgemm small onehot ragged

gpu: $(VENV)/.installed-dev
	$(BIN)/pip install -q "jax[cuda12]"
	$(BIN)/python -c "import jax; print(jax.devices('gpu')[0].device_kind)"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(MAKE) test
	$(BIN)/python benchmarks/compare.py torch-cuda small onehot ragged

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installing also compiles the CPU kernel. pip leaves an editable install without bytecode.
$(VENV)/.installed: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q jaxnet layers schema session
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	$(BIN)/python -m compileall -q jaxnet layers schema session
	touch $@ $(VENV)/.installed
