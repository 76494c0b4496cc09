"""A small language for an operator's inputs, in which the padding cases are written."""

import dataclasses
from collections.abc import Callable

import numpy as np


class Draw:
    """One random batch: `lengths` for its lists, and as many rows of values as they add up to."""

    def __init__(self, seed, lists=5):
        self.rng = np.random.default_rng(seed)
        self.lengths = self.rng.permutation(np.arange(lists, dtype=np.int32) % 4)
        self.rows = {"batch": (lists,), "values": (int(self.lengths.sum()),), "fixed": ()}


@dataclasses.dataclass(frozen=True)
class Input:
    """Floats in (0.1, 0.9), inside every operator's domain, unless `make` says otherwise."""

    kind: str
    shape: tuple
    make: Callable = lambda draw, shape: draw.rng.uniform(0.1, 0.9, shape).astype(np.float32)

    def drawn(self, draw):
        return np.asarray(self.make(draw, (*draw.rows[self.kind], *self.shape)))

    def by(self, make):
        return dataclasses.replace(self, make=make)

    def ids(self, limit, dtype=np.int32):
        return self.by(lambda draw, shape: draw.rng.integers(limit, size=shape).astype(dtype))

    def flags(self):
        return self.ids(2, bool)

    def astype(self, dtype):
        return self.by(lambda draw, shape: self.make(draw, shape).astype(dtype))


def batch(*shape):
    """A row for each list. It is padded, as `fit` pads its last batch."""
    return Input("batch", shape)


def values(*shape):
    """A row for each value of the lists. It is padded."""
    return Input("values", shape)


def fixed(*shape):
    """A parameter, which is never padded."""
    return Input("fixed", shape)


def given(value, dtype=np.int32):
    return fixed().by(lambda draw, shape: np.array(value, dtype))


LENGTHS = batch().by(lambda draw, shape: draw.lengths)


@dataclasses.dataclass(frozen=True)
class Case:
    operator: str
    inputs: tuple
    outputs: int
    arguments: dict


def cases(operators, *inputs, outputs=1, **arguments):
    """The same case for each of the space-separated `operators`."""
    return [Case(name, inputs, outputs, arguments) for name in operators.split()]
