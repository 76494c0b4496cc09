"""Layers that join, part and compare dense fields."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.layers.library import inputs
from jaxnet.layers.model_layer import ModelLayer

__all__ = ["BlobWeightedSum", "Concat", "PairwiseSimilarity", "Split"]


class Concat(ModelLayer):
    """Joins a struct's fields along `axis` (0 is the batch), or with `add_axis` stacks them."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        axis: int = 1,
        add_axis: int = 0,
        name: str = "concat",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        self.axis, self.add_axis = axis, int(add_axis)
        fields = inputs.columns(self)
        rank = 0 if add_axis or axis == 0 else None
        shapes = [list(inputs.dense(self, field, rank)) for field in fields]
        if axis < 0 or (add_axis and axis == 0):
            raise self.error("needs an axis after the batch", got=f"axis={axis}")
        if any(axis > len(shape) + self.add_axis for shape in shapes):
            raise self.error(f"has no axis {axis} to join along")
        sizes = [1 if add_axis else shape.pop(axis - 1) for shape in shapes] if axis else []
        if any(shape != shapes[0] for shape in shapes):
            raise self.error(f"needs shapes that agree{'' if add_axis else f' beside axis {axis}'}")
        if axis:
            shapes[0].insert(axis - 1, sum(sizes))
        dtype = fields[0].field_type().base
        self.output_schema = self.new_output(shapes[0], dtype=np.float32 if dtype == "V" else dtype)

    def add_ops(self, net: core.Net) -> None:
        output = self.output_schema()
        outputs = [output, output + "_concat_dims"]
        net.Concat(self.input_record.field_blobs(), outputs, axis=self.axis, add_axis=self.add_axis)


class Split(ModelLayer):
    """Cuts a field along `axis` into `num_splits` equal parts, or parts of the sizes `split`."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        num_splits: int = 1,
        axis: int = 1,
        name: str = "split",
        split: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shape = inputs.dense(self, input_record)
        if not 1 <= axis <= len(shape):
            raise self.error(f"needs an axis from 1 to {len(shape)}", got=f"axis={axis}")
        count, whole = inputs.size(self, "num_splits", num_splits), shape[axis - 1]
        sizes = list(split or [whole // count] * count)
        if sum(sizes) != whole:
            raise self.error(f"cannot cut {whole} into {split or f'{count} equal parts'}")
        self.arguments = {"axis": axis, **({"split": sizes} if split else {})}
        dtype = input_record.field_type().base
        parts = [
            self.new_output((*shape[: axis - 1], size, *shape[axis:]), f"output_{at}", dtype)
            for at, size in enumerate(sizes)
        ]
        self.output_schema = schema.Tuple(*parts)

    def add_ops(self, net: core.Net) -> None:
        net.Split(self.input_record(), self.output_schema.field_blobs(), **self.arguments)


class PairwiseSimilarity(ModelLayer):
    """The dot product or cosine of each of N embeddings with each of M, flattened.

    The input has `all_embeddings` [N, D], or `x_embeddings` [N, D] and `y_embeddings` [M, D].
    Its optional `indices_to_gather` keeps some of the N * M results.
    """

    def __init__(
        self,
        model: Any,
        input_record: Any,
        output_dim: int,
        pairwise_similarity_func: str = "dot",
        name: str = "pairwise_similarity",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        if pairwise_similarity_func not in ("dot", "cosine_similarity"):
            raise self.error("knows 'dot' and 'cosine_similarity'", got=pairwise_similarity_func)
        self.cosine = pairwise_similarity_func != "dot"
        is_square = isinstance(input_record, schema.Struct) and "all_embeddings" in input_record
        names = ["all_embeddings"] * 2 if is_square else ["x_embeddings", "y_embeddings"]
        *self.sides, self.kept = inputs.fields(self, *names, optional=("indices_to_gather",))
        (rows, width), (columns, other) = (inputs.floats(self, side, 2) for side in self.sides)
        if width != other:
            raise self.error("needs embeddings of one width")
        if self.kept is None and output_dim != rows * columns:
            raise self.error(f"gives {rows * columns} values", got=f"output_dim={output_dim}")
        self.output_schema = self.new_output([output_dim])

    def add_ops(self, net: core.Net) -> None:
        sides = [side() for side in self.sides]
        if self.cosine:
            sides = [net.Normalize(side, f"unit_{at}", axis=2) for at, side in enumerate(sides)]
        products, output = net.BatchMatMul(sides, "products", trans_b=1), self.output_schema()
        if self.kept is None:
            net.Flatten(products, output)
        else:
            net.BatchGather([net.Flatten(products, "flat_products"), self.kept()], output)


class BlobWeightedSum(ModelLayer):
    """The sum of fields of one shape, each times a learned weight that starts at 1."""

    def __init__(
        self,
        model: Any,
        input_record: Any,
        init_weights: Sequence[float] | None = None,
        weight_optim: Any = None,
        name: str = "blob_weighted_sum",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, name, input_record, **kwargs)
        shapes = [inputs.floats(self, field, rank=0) for field in inputs.columns(self)]
        if len({math.prod(shape) for shape in shapes}) > 1:
            raise self.error("needs fields of one shape")
        starts = [1.0] * len(shapes) if init_weights is None else init_weights
        if len(starts) != len(shapes):
            raise self.error(f"needs {len(shapes)} init_weights", got=str(starts))
        self.weights = [
            self.create_param(f"w_{at}", [1], inputs.filled(float(start)), weight_optim)
            for at, start in enumerate(starts)
        ]
        self.output_schema = self.new_output(shapes[0], "blob_weighted_sum_out")

    def add_ops(self, net: core.Net) -> None:
        terms = inputs.interleaved(self.input_record.field_blobs(), self.weights)
        net.WeightedSum(terms, self.output_schema(), grad_on_w=True)
