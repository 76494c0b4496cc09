"""Changes to a translated net that leave its meaning as it is."""

from __future__ import annotations

from collections.abc import Iterable

from jaxnet.engine import arguments_of
from jaxnet.proto.caffe2_pb2 import OperatorDef


def pruned(ops: list[OperatorDef], outputs: Iterable[str]) -> list[OperatorDef]:
    """Without the operators that no output depends on."""
    wanted, kept = set(outputs), []
    for op in reversed(ops):
        if wanted.intersection(op.output):
            wanted.update(op.input)
            kept.append(op)
    return kept[::-1]


def with_stable_log_softmax(ops: list[OperatorDef]) -> list[OperatorDef]:
    """Fuses `x - log(sum(exp(x)))`, which as written overflows, and rounds small losses to 0."""
    producers = {name: op for op in ops for name in op.output}

    def fused(op: OperatorDef) -> OperatorDef:
        chain, name = [], op.input[-1]
        for wanted in ("Log", "onnx::ReduceSum", "Exp"):
            if name not in producers or producers[name].type != wanted:
                return op
            chain.append(producers[name])
            name = chain[-1].input[0]
        total = chain[1]
        arguments = arguments_of(total)
        if (
            name != op.input[0]
            or not arguments["keepdims"]
            or arguments.get("noop_with_empty_axes")
        ):
            return op
        return OperatorDef(
            type="onnx::LogSoftmaxOver", input=[name, *total.input[1:]], output=op.output
        )

    return [fused(op) if op.type == "onnx::Sub" else op for op in ops]
