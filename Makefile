PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := jaxnet/ops/bags

.PHONY: demo test test-slow test-no-kernel test-asan test-onnx-model check docs conformance \
	onnx-score bench gpu

demo: $(VENV)/.installed
	$(BIN)/jaxnet demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m slow --timeout 1800

test-no-kernel: $(VENV)/.installed-dev
	JAXNET_KERNELS=0 $(MAKE) test

# Python is not built with the sanitizer, so its runtime is preloaded and leaks are not reported.
test-asan: $(VENV)/.installed-dev
	$(BIN)/python $(KERNEL)/build.py $(VENV)/kernel-asan.so -O1 -g -fsanitize=address
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 JAXNET_KERNELS=$(VENV)/kernel-asan.so \
	$(BIN)/python -m pytest -q -s tests/engine/test_bags.py -k "kernel or threads"

test-onnx-model: $(VENV)/.installed-dev
	$(BIN)/pip install -q huggingface_hub
	$(BIN)/python -m pytest -q -m slow -s tests/onnx/test_real_model.py

check: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python docs/generate_operators.py --check

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/generate_operators.py

# The first run downloads the wheel that holds Caffe2's tests (880 MB).
conformance: $(VENV)/.installed-dev
	$(BIN)/python tests/upstream/run.py seeds core layers sparse dense --at-least 0.9

onnx-score: $(VENV)/.installed-dev
	$(BIN)/python tests/upstream/onnx_score.py jaxnet.onnx.backend

bench: $(VENV)/.installed
	$(BIN)/python benchmarks/compare.py fbgemm small onehot ragged

gpu: $(VENV)/.installed-dev
	$(BIN)/pip install -q "jax[cuda12]"
	$(BIN)/python -c "import jax; print(jax.devices('gpu')[0].device_kind)"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(MAKE) test
	$(BIN)/python benchmarks/compare.py torch-cuda small onehot ragged

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installing also compiles the CPU kernel.
$(VENV)/.installed: pyproject.toml $(KERNEL)/kernel.cc | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(KERNEL)/kernel.cc | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ $(VENV)/.installed
