"""Modifiers add operators to a finished net. These ones print a summary of some blobs."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxnet import core, schema
from jaxnet.errors import BuildError

__all__ = [
    "ComputeHistogramForBlobs",
    "ComputeNormForBlobs",
    "ComputeStatisticsForBlobs",
    "GetEntryFromBlobs",
    "NetModifier",
]


class NetModifier(abc.ABC):
    """Call one on a net, or give it to `model.add_final_net_modifiers`."""

    @abc.abstractmethod
    def modify_net(
        self,
        net: core.Net,
        init_net: core.Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Any = None,
        modify_output_record: bool = False,
    ) -> None: ...

    def __call__(self, net: core.Net, *args: Any, **kwargs: Any) -> None:
        self.modify_net(net, *args, **kwargs)


class _Summary(NetModifier):
    """Prints `<blob><suffix>` every `logging_frequency` runs, or never if that is below 1."""

    def __init__(
        self, blobs: Iterable[Any], logging_frequency: int, suffix: str, shape: tuple[int, ...]
    ) -> None:
        self._blobs, self._frequency = list(blobs), logging_frequency
        self._suffix, self._shape = suffix, shape

    def field_name_suffix(self) -> str:
        return self._suffix

    def modify_net(
        self,
        net: core.Net,
        init_net: core.Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Any = None,
        modify_output_record: bool = False,
    ) -> None:
        for blob in map(core.BlobReference, self._blobs):
            if not net.BlobIsDefined(blob):
                raise BuildError(f"Net '{net}' has no blob '{blob}' to summarize.")
            summary = self._summarize(net, blob)
            if self._frequency >= 1:
                net.Print(summary, [], every_n=self._frequency)
            if not modify_output_record:
                continue
            field = schema.Scalar((np.float32, self._shape), summary)
            if net.output_record() is None:
                net.set_output_record(schema.Struct((str(summary), field)))
            else:
                net.AppendOutputRecordField(str(summary), field)

    @abc.abstractmethod
    def _summarize(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference: ...


def _as_float(net: core.Net, blob: core.BlobReference) -> core.BlobReference:
    return net.Cast(blob, blob + "_float", to=core.DataType.FLOAT)


def _row(net: core.Net, blob: core.BlobReference, row: int) -> core.BlobReference:
    if row < 0:
        raise BuildError(f"A row of '{blob}' is counted from 0.", got=str(row))
    return net.Slice(blob, blob + f"_row_{row}", starts=[int(row), 0], ends=[int(row) + 1, -1])


class ComputeNormForBlobs(_Summary):
    """`sum(|x| ** p)`, or its mean, of each blob or of one row. No root is taken."""

    def __init__(
        self,
        blobs: Iterable[Any],
        logging_frequency: int,
        p: int = 2,
        compute_averaged_norm: bool = False,
        row_index: int | None = None,
    ) -> None:
        suffix = f"{'_averaged' if compute_averaged_norm else ''}_l{p}_norm"
        super().__init__(blobs, logging_frequency, suffix, (1,))
        self._p, self._average, self._row = p, compute_averaged_norm, row_index

    def _summarize(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference:
        part = blob if self._row is None else _row(net, blob, self._row)
        norm = net.LpNorm(
            _as_float(net, part), part + self._suffix, p=self._p, average=self._average
        )
        return net.StopGradient(norm, norm)


class ComputeStatisticsForBlobs(_Summary):
    """The least and greatest element, the mean and the standard deviation of each blob."""

    def __init__(self, blobs: Iterable[Any], logging_frequency: int) -> None:
        super().__init__(blobs, logging_frequency, "_summary", (4,))

    def _summarize(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference:
        return net.Summarize(_as_float(net, blob), blob + self._suffix, to_file=0)


class ComputeHistogramForBlobs(_Summary):
    """The share of each blob's elements below the range, in each bucket, and above the range.

    With `accumulate`, it counts over all runs so far.
    """

    def __init__(
        self,
        blobs: Iterable[Any],
        logging_frequency: int,
        num_buckets: int = 30,
        lower_bound: float = 0.0,
        upper_bound: float = 1.0,
        accumulate: bool = False,
    ) -> None:
        suffix = f"_{'acc' if accumulate else 'curr'}_normalized_hist"
        super().__init__(blobs, logging_frequency, suffix, (num_buckets + 2,))
        self._accumulate = accumulate
        self._buckets = {
            "num_buckets": num_buckets,
            "lower_bound": float(lower_bound),
            "upper_bound": float(upper_bound),
        }

    def _summarize(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference:
        outputs = [blob + "_curr_hist", blob + "_acc_hist"]
        latest, overall = net.AccumulateHistogram(_as_float(net, blob), outputs, **self._buckets)
        counts = _as_float(net, overall if self._accumulate else latest)
        return net.NormalizeL1(counts, blob + self._suffix)


class GetEntryFromBlobs(_Summary):
    """The element [i1, i2] of each matrix, or with `i2=-1` the whole row."""

    def __init__(
        self, blobs: Iterable[Any], logging_frequency: int, i1: int = 0, i2: int = 0
    ) -> None:
        super().__init__(blobs, logging_frequency, f"_{i1}_{'all' if i2 < 0 else i2}", (1,))
        self._row, self._column = i1, int(i2)

    def _summarize(self, net: core.Net, blob: core.BlobReference) -> core.BlobReference:
        row, output = _row(net, blob, self._row), blob + self._suffix
        if self._column < 0:
            return net.Copy(row, output)
        return net.Slice(row, output, starts=[0, self._column], ends=[-1, self._column + 1])
