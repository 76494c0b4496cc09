"""Writes a trained ranker as an ONNX or StableHLO file, which scores without jaxnet."""

from jaxnet.layers.export.files import Export, export_model
from jaxnet.layers.export.inputs import onnx_inputs, stablehlo_inputs

__all__ = ["Export", "export_model", "onnx_inputs", "stablehlo_inputs"]
