"""Writers for elementwise operators and reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnet.onnx.names import SAME_MEANING
from jaxnet.onnx.writing.graph import Graph, Value
from jaxnet.onnx.writing.nets import WRITERS, writer
from jaxnet.ops.checks import expect
from jaxnet.ops.dtypes import NUMPY_TYPES

Writer = Callable[..., Value]
_BINARY = {
    "EQ": "Equal", "LT": "Less", "LE": "LessOrEqual", "GT": "Greater", "GE": "GreaterOrEqual",
    **{name: name for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor")},
}  # fmt: skip


def _as_node(op_type: str) -> Writer:
    return lambda g, *inputs: g.node(op_type, *inputs)


def _with_alpha(op_type: str) -> Writer:
    return lambda g, x, *, alpha: g.node(op_type, x, alpha=alpha)


def _binary(op_type: str) -> Writer:
    def write(g: Graph, a: Value, b: Value, *, broadcast: bool, axis: int) -> Value:
        if broadcast and (b.ndim > a.ndim or set(b.shape) == {1}):  # it has one element
            b = g.Reshape(b, [])
        elif broadcast and axis != -1 and axis + b.ndim < a.ndim:
            b = g.Unsqueeze(b, list(range(b.ndim, a.ndim - axis)))
        return g.node(op_type, a, b)

    return write


WRITERS.update({ours: _as_node(theirs) for theirs, ours in SAME_MEANING.items()})
WRITERS.update({name: _as_node(name) for name in ("Erf", "Max", "Min", "Mean")})
WRITERS.update({name: _with_alpha(name) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")})
WRITERS.update({ours: _binary(theirs) for ours, theirs in _BINARY.items()})
WRITERS.update(
    dict.fromkeys(("Copy", "Alias", "StopGradient", "EnsureCPUOutput"), lambda g, x: x),
    Cube=lambda g, x: g.Mul(g.Mul(x, x), x),
    HalfToFloat=lambda g, x: g.cast(x, np.float32),
    HardSigmoid=lambda g, x, *, alpha, beta: g.HardSigmoid(x, alpha=alpha, beta=beta),
    NE=lambda g, a, b: g.Not(g.Equal(a, b)),
    ReluN=lambda g, x, *, n: g.Clip(x, 0.0, n),
    ReplaceNaN=lambda g, x, *, value: g.Where(g.IsNaN(x), value, x),
    Rsqrt=lambda g, x: g.Reciprocal(g.Sqrt(x)),
    Selu=lambda g, x, *, alpha, scale: g.Selu(x, alpha=alpha, gamma=scale),
    Sqr=lambda g, x: g.Mul(x, x),
    Sum=lambda g, *inputs: functools.reduce(g.Add, inputs),
    Swish=lambda g, x: g.Mul(x, g.Sigmoid(x)),
    Where=lambda g, condition, a, b: g.Where(condition, a, b),
)


@writer("Scale")
def scale_(g: Graph, x: Value, *, scale: float) -> Value:
    expect(x.dtype.kind == "f", "x must hold floats", got=str(x.dtype))
    return g.Mul(x, scale)


@writer("Log1p")
def log1p(g: Graph, x: Value) -> Value:
    """In double precision, where adding 1 loses nothing that a float32 holds."""
    return g.cast(g.Log(g.Add(g.cast(x, np.float64), 1.0)), x.dtype)


@writer("Pow")
def power(g: Graph, a: Value, b: Value | None = None, *, exponent: float | None) -> Value:
    return g.Pow(a, exponent if b is None else b)


@writer("Clip")
def clip(g: Graph, x: Value, *, min: float | None, max: float | None) -> Value:
    return g.Clip(x, *(None if bound is None else np.array(bound, x.dtype) for bound in (min, max)))


@writer("Logit")
def logit(g: Graph, x: Value, *, eps: float) -> Value:
    x = g.Clip(x, eps, 1 - eps)
    return g.Log(g.Div(x, g.Sub(1.0, x)))


@writer("Gelu")
def gelu(g: Graph, x: Value, *, fast_gelu: bool) -> Value:
    if fast_gelu:
        cubic = g.Mul(x, g.Add(g.Mul(g.Mul(x, x), 0.044715), 1.0))
        return g.Mul(x, g.Sigmoid(g.Mul(cubic, (8 / np.pi) ** 0.5)))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(g.Mul(x, 0.5**0.5)), 1.0))


@writer("Cast")
def cast(g: Graph, x: Value, *, to: Any) -> Value:
    from_name = {"float": 1, "int32": 2, "bool": 5, "int64": 10, "float16": 12, "double": 13}
    code = from_name.get(to.lower()) if isinstance(to, str) else to
    expect(code in NUMPY_TYPES and code != 4, "that type cannot be written", got=repr(to))
    return g.cast(x, NUMPY_TYPES[code])  # type: ignore[index]


@writer("Mod")
def mod(g: Graph, x: Value, *, divisor: int, sign_follow_divisor: bool) -> Value:
    by = np.array(divisor, x.dtype)
    # Runtimes take `fmod` through floats, which loses the low digits of large ids.
    return g.Mod(x, by) if sign_follow_divisor else g.Sub(x, g.Mul(g.Div(x, by), by))


@writer("Bucketize")
def bucketize(g: Graph, x: Value, *, boundaries: Sequence[float]) -> Value:
    above = g.Greater(g.Unsqueeze(x, [-1]), np.array(boundaries, x.dtype))
    return g.ReduceSum(g.cast(above, np.int32), [x.ndim], keepdims=0)


@writer("Dropout")
def dropout(g: Graph, x: Value, *, ratio: float, is_test: bool) -> Value:
    expect(is_test or not ratio, "only inference can be written", fix="pass is_test=1")
    return x


def _reduction(op_type: str) -> Writer:
    def write(g: Graph, x: Value, *, axes: Sequence[int], keepdims: bool) -> Value:
        chosen = [axis % x.ndim for axis in axes or range(x.ndim)]
        return g.node(op_type, x, chosen, keepdims=keepdims)

    return write


def _end_reduction(op_type: str, front: bool) -> Writer:
    def write(g: Graph, x: Value, *, num_reduce_dim: int) -> Value:
        axes = range(num_reduce_dim) if front else range(x.ndim - num_reduce_dim, x.ndim)
        return g.node(op_type, x, list(axes), keepdims=0, noop_with_empty_axes=1)

    return write


def _arg_reduction(op_type: str) -> Writer:
    return lambda g, x, *, axis, keepdims: g.node(op_type, x, axis=axis, keepdims=keepdims)


for _kind in ("Sum", "Mean", "Max", "Min", "L1", "L2"):
    WRITERS[f"Reduce{_kind}"] = _reduction(f"Reduce{_kind}")
for _kind in ("Sum", "Mean", "Max"):
    WRITERS[f"ReduceFront{_kind}"] = _end_reduction(f"Reduce{_kind}", front=True)
    WRITERS[f"ReduceBack{_kind}"] = _end_reduction(f"Reduce{_kind}", front=False)
WRITERS.update({name: _arg_reduction(name) for name in ("ArgMax", "ArgMin")})
