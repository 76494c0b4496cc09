"""An ONNX graph under construction."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

import jaxnet
from jaxnet.onnx.tensors import code_of, dtype_of, to_tensor
from jaxnet.onnx.value_types import ValueTypes
from jaxnet.ops.checks import expect

# The oldest opset that has everything written here, so that old runtimes can read the files.
OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_SHARED_UP_TO = 64  # bytes in a constant that is stored once for all its uses

T = TypeVar("T")
Shape = tuple[int | str | None, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. A size is a number, a name, or None; `array` is set for a constant."""

    name: str
    dtype: np.dtype
    shape: Shape
    array: np.ndarray | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def sizes(self, axes: slice) -> list[int]:
        """The sizes of some axes, which must be fixed."""
        sizes = [size for size in self.shape[axes] if isinstance(size, int)]
        got = f"'{self.name}' has shape {self.shape}"
        expect(len(sizes) == len(self.shape[axes]), "a size that varies must be fixed", got=got)
        return sizes


class Graph:
    """`graph.Add(x, 1.0)` adds a node and returns its value. Equal nodes are added once.

    A Python float takes the type of the float beside it, and integers and lists are int64.
    """

    def __init__(self) -> None:
        self._types = ValueTypes()
        self._names: set[str] = set()
        self._inputs: list[Value] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._made: dict[Any, Any] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[:1].isupper():
            raise AttributeError(op_type)
        return functools.partial(self.node, op_type)

    def unused_name(self, wish: str) -> str:
        """Reserves `wish`, or a name like it."""
        name = wish
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def once(self, key: Any, make: Callable[[], T]) -> T:
        """What `make` gave the first time that this graph saw `key`."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def _declare(self, value: Value) -> Value:
        self._types[value.name] = helper.make_tensor_type_proto(code_of(value.dtype), value.shape)
        return value

    def input(self, name: str, dtype: Any, shape: Sequence[int | str | None]) -> Value:
        value = self._declare(Value(self.unused_name(name), np.dtype(dtype), tuple(shape)))
        self._inputs.append(value)
        return value

    def constant(self, array: Any, name: str = "") -> Value:
        array = np.asarray(array)

        def add() -> Value:
            value = Value(
                self.unused_name(name or f"constant#{len(self._names)}"),
                array.dtype,
                array.shape,
                array,
            )
            self._constants[value.name] = array
            self._types.note_array(value.name, array, constant=True)
            return value

        shared = not name and array.nbytes <= _SHARED_UP_TO and array.dtype != object
        return self.once((array.dtype, array.shape, array.tobytes()), add) if shared else add()

    def _values(self, inputs: Sequence[Any]) -> list[Value | None]:
        floats = [x.dtype for x in inputs if isinstance(x, Value) and x.dtype.kind == "f"]

        def value(x: Any) -> Value | None:
            if x is None or isinstance(x, Value):
                return x
            if isinstance(x, np.ndarray | np.generic):
                return self.constant(x)
            dtype: Any = (*floats, np.float32)[0] if isinstance(x, float) else np.int64
            return self.constant(np.array(x, dtype))

        return [value(x) for x in inputs]

    def node(
        self,
        op_type: str,
        *inputs: Any,
        domain: str = "",
        result_shape: Shape | None = None,
        **attributes: Any,
    ) -> Value:
        """Adds a node with one output. `result_shape` is for shapes that ONNX cannot infer."""
        names = ["" if x is None else x.name for x in self._values(inputs)]
        node = helper.make_node(op_type, names, [], domain=domain or None, **attributes)
        return self.once(node.SerializeToString(), lambda: self._add(node, result_shape))

    def _add(self, node: onnx.NodeProto, shape: Shape | None) -> Value:
        node.output.append(name := self.unused_name(f"{node.op_type}#{len(self._names)}"))
        self._nodes.append(node)
        schema = onnx.defs.get_schema(node.op_type, OPSETS[node.domain], node.domain)
        failure = self._types.infer(schema, node, OPSETS)
        expect(not failure, f"ONNX's {node.op_type} does not take these inputs", got=failure)
        tensor = self._types[name].tensor_type
        if shape is None:
            expect(tensor.HasField("shape"), f"the rank of ONNX's {node.op_type} is not known")
            shape = tuple(map(_size, tensor.shape.dim))
        return self._declare(Value(name, dtype_of(tensor.elem_type), shape))

    def cast(self, x: Value, dtype: Any) -> Value:
        return x if x.dtype == dtype else self.Cast(x, to=code_of(dtype))

    def filled(self, shape: Value, fill: Any, result_shape: Shape) -> Value:
        """A tensor of a shape that is computed, full of a NumPy scalar."""
        return self.ConstantOfShape(shape, value=to_tensor([fill]), result_shape=result_shape)

    def model(self, name: str, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """Holds all inputs, and the nodes and constants that `outputs` depend on."""
        nodes = [helper.make_node("Identity", [x.name], [key]) for key, x in outputs.items()]
        needed = {x.name for x in outputs.values()}
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        domains = sorted({"", *(node.domain for node in nodes)})
        model = helper.make_model(
            helper.make_graph(
                nodes[::-1],
                name,
                [_described(x.name, x) for x in self._inputs],
                [_described(key, x) for key, x in outputs.items()],
            ),
            opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
            ir_version=_IR_VERSION,
            producer_name="jaxnet",
            producer_version=jaxnet.__version__,
        )
        # One by one: `make_model` copies its graph, and tables may take gigabytes.
        for key, array in self._constants.items():
            if key in needed:
                model.graph.initializer.add().CopyFrom(to_tensor(array, key))
        return model


def _size(dimension: Any) -> int | str | None:
    field = dimension.WhichOneof("value")
    return field and getattr(dimension, field)


def _described(name: str, value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, code_of(value.dtype), value.shape)
