"""Which of our operators stands for one of ONNX's."""

from __future__ import annotations

# ONNX's name and Caffe2's, where inputs, arguments and results are the same.
SAME_MEANING = {"Neg": "Negative"} | {
    name: name
    for name in (
        "Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Elu", "Exp", "Floor", "HardSigmoid",
        "IsNaN", "LeakyRelu", "Log", "Log1p", "Mish", "Not", "Reciprocal", "Relu", "Sigmoid",
        "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh", "ThresholdedRelu",
    )
}  # fmt: skip


def domain_of(domain: str) -> str:
    """The default domain has two spellings."""
    return "" if domain == "ai.onnx" else domain


def operator_name(domain: str, op_type: str) -> str:
    if domain_of(domain):
        return f"{domain}::{op_type}"
    return SAME_MEANING.get(op_type, f"onnx::{op_type}")
