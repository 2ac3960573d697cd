PYTHON ?= python3.14
VENV ?= .venv
MMCV_ENV ?= .venv-mmcv

.PHONY: install demo test test-all test-mmcv lint

install: $(VENV)/.installed

demo: install
	$(VENV)/bin/smallobj demo

test: install
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -q -m "not slow" -n auto --maxprocesses 4

test-all: install test-mmcv
	$(VENV)/bin/python -m pytest -q

# The tests that differ beside a compiled mmcv. Needs micromamba.
test-mmcv: $(MMCV_ENV)/.installed
	$(MMCV_ENV)/bin/python -m pytest -q tests/ops tests/compat tests/inference

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# mmengine requires the desktop build of OpenCV, which does not load on a bare server.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -e ".[dev]"
	$(VENV)/bin/python -c "import cv2" 2>/dev/null || \
		($(VENV)/bin/pip uninstall -y opencv-python && \
		$(VENV)/bin/pip install --force-reinstall --no-deps opencv-python-headless)
	touch $@

$(MMCV_ENV)/.installed: pyproject.toml
	micromamba create -y -p $(abspath $(MMCV_ENV)) -c conda-forge python=3.12 \
		"mmcv=2.2.0=cpu_py312*" torchvision pip
	$(MMCV_ENV)/bin/pip install mmdet==3.3.0 mmyolo==0.6.0 av filelock onnx onnxruntime onnxscript \
		openvino pandas pillow-heif platformdirs psutil pyogrio rasterio rawpy supervision tabulate \
		timm trackers opencv-python-headless pytest
	$(MMCV_ENV)/bin/pip install --no-deps --ignore-requires-python -e .
	touch $@
