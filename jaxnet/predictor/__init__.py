"""Writes and reads models in Caffe2's two serving formats."""

from jaxnet.predictor import mobile_exporter, predictor_exporter, predictor_py_utils

__all__ = ["mobile_exporter", "predictor_exporter", "predictor_py_utils"]
