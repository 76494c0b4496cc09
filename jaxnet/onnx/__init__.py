"""ONNX in and out: `backend` runs ONNX models, and `frontend` writes nets as ONNX."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "jaxnet needs the package onnx for this, and it is not installed\n"
        '  fix:   run pip install ".[onnx]" in a clone of jaxnet',
        name="onnx",
    )

from jaxnet.onnx import backend, frontend, helper

__all__ = ["backend", "frontend", "helper"]
