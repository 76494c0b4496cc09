"""A model's three nets as plain messages, and the blobs by which data goes in and out.

They are all that a saved model keeps of the function that built it.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import safetensors.numpy

from jaxnet.core import CreateOperator
from jaxnet.data.features import Encoded
from jaxnet.models import key_maps
from jaxnet.models.key_maps import JOINT, Constants
from jaxnet.ops.registry import OPERATORS
from jaxnet.proto.caffe2_pb2 import NetDef

BLEND = "blend/weights"  # the parameter by which the output "parts" becomes the logits
CONSTANTS = "constants.safetensors"
_KINDS = ("init", "train", "predict")


@dataclasses.dataclass(frozen=True, repr=False)
class Nets:
    """The nets of a model. One that is not fed a table overrides `inputs`, `lists` and `feeds`.

    Attributes:
        numbers: The blob of all numbers, or None.
        ids: For each category and then each list, its blobs: lengths, ids and perhaps weights.
            A category that is read only through `categories` has none.
        targets: The blobs of the labels, the weights and perhaps the groups.
        outputs: The predict net's, by name. A ranker has "scores", [rows, scores].
        loss: The train net's mean loss.
        dense_gradients: The blob of each gradient that is not a slice of a table.
        notes: What the model said about itself.
        lookups: For each of `ids`, the tables in which it is looked up.
        slots: For each table, the optimizer's blobs that have a row for each of its rows.
        rates: The blobs of the optimizers' learning rates.
        mean_weight: Rows' weights are fed in this unit.
        categories: The blob of all categories' ids, [rows, categories], or None.
        constants: Arrays that were worked out from the data. The init net only makes room for them.
    """

    init: Any
    train: Any
    predict: Any
    numbers: str | None
    ids: dict[str, list[str]]
    targets: list[str]
    outputs: dict[str, str]
    loss: str
    dense_gradients: dict[str, str]
    notes: list[str]
    lookups: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    slots: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    rates: list[str] = dataclasses.field(default_factory=list)
    mean_weight: float = 1.0
    categories: str | None = None
    constants: Constants = dataclasses.field(default_factory=dict)

    @property
    def scores(self) -> str:
        return self.outputs["scores"]

    @property
    def inputs(self) -> list[str]:
        """The blobs that a batch feeds."""
        matrices = filter(None, [self.numbers, self.categories])
        return [*matrices, *(blob for blobs in self.ids.values() for blob in blobs), *self.targets]

    @property
    def lists(self) -> list[str]:
        """Those of the `inputs` that do not have a row for each example."""
        return [blob for blobs in self.ids.values() for blob in blobs[1:]]

    def feeds(
        self, rows: Encoded, with_targets: bool = True, own: slice | None = None
    ) -> dict[str, np.ndarray]:
        """The value of each input, for all rows or the `own`. Without labels, the predict net's."""
        groups, rows = rows.groups, rows if own is None else rows[own]
        feeds = {self.numbers: rows.numbers} if self.numbers else {}
        feeds |= {self.categories: rows.ids} if self.categories else {}
        ones, count = np.empty(len(rows), np.int32), rows.ids.shape[1]
        ones.fill(1)  # np.ones takes several times as long, which a single request would feel
        for at, blobs in self._fed_alone:
            if at < count:
                feeds.update(zip(blobs, (ones, np.ascontiguousarray(rows.ids[:, at]))))
            else:
                ragged: Any = rows.lists[at - count]
                feeds.update(zip(blobs, (ragged.lengths, ragged.values, ragged.weights)))
        if with_targets and rows.labels is not None:
            weights = ones if rows.weights is None else rows.weights / np.float64(self.mean_weight)
            targets = [rows.labels, weights.astype(np.float32)]
            if len(self.targets) > 2 and groups is not None:
                # A group may lie across processes, so groups are numbered over the whole batch.
                numbers = np.unique(groups, return_inverse=True)[1].astype(np.int32)
                targets.append(numbers[own or slice(None)])
            feeds.update(zip(self.targets, targets))
        return feeds

    @functools.cached_property
    def _fed_alone(self) -> list[tuple[int, list[str]]]:
        return [(at, blobs) for at, blobs in enumerate(self.ids.values()) if blobs]

    def table_rows(self, column: str) -> np.ndarray | None:
        """For a column of the joint table, the row there of each row of its vocabulary."""
        return key_maps.unpacked(JOINT, self.constants).get(list(self.ids).index(column))

    def tables(self, column: str) -> list[str]:
        """The tables in which the nets look the column's ids up."""
        return self.lookups.get(column, [])

    def described(self) -> Self:
        """With `lookups`, `slots` and `rates`, from what the operators declare of their inputs."""
        read: dict[str, dict[str, None]] = {}
        for definition, inputs in _declared([*self.predict.op, *self.train.op]):
            if lookup := definition.lookup:
                read.setdefault(inputs[lookup.indices], {})[inputs[lookup.table]] = None
        slots: dict[str, list[str]] = {}
        for definition, inputs in _declared(self.train.op):
            if definition.scatter:
                table, *state = (inputs[n] for n in definition.scatter.state if n in inputs)
                slots[table] = [*slots.get(table, []), *state]
        backward = next(at for at, op in enumerate(self.train.op) if op.is_gradient_op)
        ids = {column: blobs[1] for column, blobs in self.ids.items() if blobs}
        joint = [op.output[0] for op in self.predict.op if f"{JOINT}/values" in op.input]
        ids |= {list(self.ids)[at]: joint[0] for at in key_maps.unpacked(JOINT, self.constants)}
        return dataclasses.replace(
            self,
            lookups={column: list(read.get(ids.get(column, ""), ())) for column in self.ids},
            slots=slots,
            rates=[op.output[0] for op in self.train.op[backward:] if op.type == "LearningRate"],
        )

    def with_rows(self, rows: Mapping[str, int]) -> Self:
        """The same nets, with the tables of each column, and their optimizer state, made longer."""
        nets, columns = self.with_constants({}), list(self.ids)
        if joint := key_maps.unpacked(JOINT, self.constants):
            joint = key_maps.with_new_rows(joint, {at: rows[columns[at]] for at in joint})
            nets = self.with_constants(key_maps.packed(JOINT, joint))
            rows = {**rows, **{columns[at]: len(nets.constants[f"{JOINT}/values"]) for at in joint}}
        shapes = _shapes_in(nets.init)
        for column, count in rows.items():
            for table in self.tables(column):
                for blob in (table, *self.slots.get(table, ())):
                    shapes[blob][0] = count
        return nets

    def with_constants(self, changed: Constants) -> Self:
        """The same nets, with other values for some constants, which may have other shapes."""
        init = copy.deepcopy(self.init)
        shapes = _shapes_in(init)
        for blob, array in changed.items():
            shapes[blob][:] = array.shape
        return dataclasses.replace(self, init=init, constants=self.constants | changed)

    def self_contained(self) -> Self:
        """With an init net that holds the constants, so that a workspace can run the nets."""
        init = copy.deepcopy(self.init)
        for op in init.op:
            if (array := self.constants.get(op.output[0])) is not None:
                kind = "GivenTensorFill" if array.dtype == np.float32 else "GivenTensorIntFill"
                op.CopyFrom(CreateOperator(kind, [], op.output[0], shape=array.shape, values=array))
        return dataclasses.replace(self, init=init)

    def with_learning_rates_times(self, factor: float) -> Self:
        train = copy.deepcopy(self.train)
        for op in train.op:
            for argument in op.arg:
                if argument.name == "base_lr" and op.output[0] in self.rates:
                    argument.f *= factor
        return dataclasses.replace(self, train=train)

    def files(self) -> dict[str, bytes]:
        blobs = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[len(_KINDS) :]}
        nets = {
            f"{k}_net.pb": getattr(self, k).SerializeToString(deterministic=True) for k in _KINDS
        }
        if constants := blobs.pop("constants"):
            nets[CONSTANTS] = safetensors.numpy.save(constants)
        return {**nets, "blobs.json": json.dumps(blobs, indent=1).encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        nets = {kind: NetDef.FromString(files[f"{kind}_net.pb"]) for kind in _KINDS}
        blobs = json.loads(files["blobs.json"])
        if "scores" in blobs:  # format 1
            return cls(**nets, outputs={"scores": blobs.pop("scores")}, **blobs).described()
        constants = safetensors.numpy.load(files[CONSTANTS]) if CONSTANTS in files else {}
        return cls(**nets, **blobs, constants=constants)


def _shapes_in(init: Any) -> dict[str, Any]:
    return {op.output[0]: a.ints for op in init.op for a in op.arg if a.name == "shape"}


def _declared(ops: Any) -> Iterator[tuple[Any, dict[str, str]]]:
    """The definition of each numeric operator, and its blobs by the names of its parameters."""
    for op in ops:
        if definition := OPERATORS.get(op.type):
            yield definition, dict(zip(definition.signature.inputs, op.input))
