"""How an operator refuses bad input.

Shapes, types and arguments are known while tracing: `expect` raises at once. Values are not, and
compiled code cannot raise: `require` records a condition, which leaves the program as a small
integer array, a verdict. Its first entry is 0 or the code of a message; the rest are the facts.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnet import origins
from jaxnet.errors import JaxnetError, OperatorError
from jaxnet.ops.padding import Padded, Rows, buffer_of, count_of, live, masked, refuse_to_cut

__all__ = ["checked", "expect", "raise_if_failed", "require"]

P = ParamSpec("P")
T = TypeVar("T")
MAX_FACTS = 4

ID_OUT_OF_RANGE = (
    "an id is out of range",
    "'{blob[%(ids)s]}'[{%(at)s}] is {id}, outside [{lowest}, {rows})",
    "map the ids into that range (Mod, IndexHash, a vocabulary), or allow more rows",
)
LENGTHS_DO_NOT_ADD_UP = (
    "the lengths do not add up to the number of values",
    "'{blob[%(lengths)s]}' adds up to {total}, and '{blob[%(values)s]}' has {count} rows",
    "give each list one length, and each length its values",
)


def expect(ok: object, what: str, *, got: str = "", fix: str = "") -> None:
    """Raises unless `ok`, a fact about shapes, types or arguments. Nets add name and place."""
    if not ok:
        raise OperatorError(what, got=got, fix=fix)


def expect_rank(x: Rows | np.ndarray, name: str, *ranks: int) -> None:
    wanted = " or ".join(map(str, ranks))
    expect(x.ndim in ranks, f"{name} must have rank {wanted}", got=f"shape {x.shape}")


def expect_integers(x: Rows | np.ndarray, name: str) -> None:
    expect(jnp.issubdtype(x.dtype, jnp.integer), f"{name} must hold integers", got=str(x.dtype))
    refuse_to_cut(x)


def expect_floats(x: Rows | np.ndarray, name: str) -> None:
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    expect(is_float, f"{name} must hold floats", got=str(x.dtype), fix="Cast it first")


@dataclasses.dataclass(frozen=True)
class Site:
    """Where an operator stands in a net, and the blob that each of its parameters reads."""

    operator: str = ""
    position: int = 0
    origin_key: str = ""
    blobs: tuple[tuple[str, str], ...] = ()

    def where(self, net: str) -> str:
        place = f"op {self.position} of net '{net}'" if net else f"op {self.position}"
        line = origins.line_for(self.origin_key)
        return f"{place}, added at {line}" if line else place

    def locate(self, error: JaxnetError, net: str) -> JaxnetError:
        """Gives `error` the operator's name and place."""
        if self.operator:
            error.what = f"{self.operator}: {error.what}"
            error.where = "; ".join(filter(None, [error.where, self.where(net)]))
            error.op_position = self.position
        return error


class _BlobNames(dict[str, str]):
    def __missing__(self, parameter: str) -> str:
        return parameter


@dataclasses.dataclass(frozen=True)
class _Message:
    sites: tuple[Site, ...]  # several: one for each element of the condition
    what: str
    got: str
    fix: str
    facts: tuple[tuple[str, bool], ...]  # name, and whether it is a float

    def error(self, at: int, values: list[int], net: str) -> JaxnetError:
        site = self.sites[at if len(self.sites) > 1 else 0]
        fields: dict[str, Any] = {"at": at, "blob": _BlobNames(site.blobs)}
        for (name, is_float), value in zip(self.facts, values):
            fields[name] = np.int32(value).view(np.float32) if is_float else value
        what, got, fix = (text.format_map(fields) for text in (self.what, self.got, self.fix))
        return site.locate(OperatorError(what, got=got, fix=fix), net)


_messages: dict[int, _Message] = {}


def _code_for(message: _Message) -> int:
    # A hash, not a counter: the same net must give the same program in every process.
    code = zlib.crc32(repr(message).encode()) >> 2 | 1
    while _messages.setdefault(code, message) != message:
        code += 2
    return code


def all_clear() -> jax.Array:
    """The verdict of a program in which nothing failed."""
    return jnp.zeros(2 + MAX_FACTS, int)


class Collector:
    """The conditions recorded while one program is traced."""

    def __init__(self) -> None:
        self.sites: tuple[Site, ...] = (Site(),)
        self.verdicts: list[jax.Array] = []
        self.recorded = 0

    def add(self, verdict: jax.Array) -> None:
        self.verdicts.append(verdict)
        self.recorded += 1

    def verdict(self) -> jax.Array:
        """That of the first condition that fails."""
        if len(self.verdicts) > 1:
            # With the code apart, a program that reads only that works none of the facts out.
            code, whole = self.verdicts[0][:1], self.verdicts[0]
            for later in self.verdicts[1:]:
                code, whole = (
                    jnp.where(code != 0, *x) for x in [(code, later[:1]), (whole, later)]
                )
            self.verdicts = [jnp.concatenate([code, whole[1:]])]
        return self.verdicts[0] if self.verdicts else all_clear()


_collector: contextvars.ContextVar[Collector | None] = contextvars.ContextVar("c", default=None)


@contextlib.contextmanager
def collecting(collector: Collector | None = None) -> Iterator[Collector]:
    """Records conditions in `collector`. With a fresh one that is never read, mutes them."""
    collector = collector or Collector()
    token = _collector.set(collector)
    try:
        yield collector
    finally:
        _collector.reset(token)


@contextlib.contextmanager
def waived(where: Any) -> Iterator[None]:
    """The conditions recorded inside do not count if `where`, which may be traced."""
    verdicts = collector.verdicts if (collector := _collector.get()) else []
    before = len(verdicts)
    yield
    if where is not False:
        verdicts[before:] = [jnp.where(where, 0, verdict) for verdict in verdicts[before:]]


def _as_fact(value: jax.Array) -> jax.Array:
    if jnp.issubdtype(value.dtype, jnp.floating):
        value = jax.lax.bitcast_convert_type(value.astype(jnp.float32), jnp.int32)
    return value.astype(int)


def require(ok: ArrayLike, what: str, *, got: str = "", fix: str = "", **facts: ArrayLike) -> None:
    """Demands that every element of `ok`, a condition on values, is true.

    The texts are format strings. They may use `{at}`, the flat position of the first failure;
    up to four `facts`, each a scalar or an array that is read at that position; and
    `{blob[indices]}`, the blob that the parameter `indices` reads.

    In a net or under `checked`, a failure is reported when the program ends. Called eagerly it
    raises. Under a caller's bare `jit` it cannot do either, so the operator should give NaN.
    Call it at the top level of an operator, never inside `lax.cond`, a loop or `vmap`.
    """
    collector = _collector.get()
    if ok is True or np.size(ok) == 0 or (collector is None and isinstance(ok, jax.core.Tracer)):
        return
    if collector is None and np.all(ok):
        return
    ok = jnp.asarray(ok)
    values = [jax.lax.stop_gradient(jnp.asarray(value)) for value in facts.values()]
    kinds = tuple((n, bool(jnp.issubdtype(v.dtype, jnp.floating))) for n, v in zip(facts, values))
    code = _code_for(_Message(collector.sites if collector else (Site(),), what, got, fix, kinds))
    # One reduction gives both the flag and the place; argmin is far slower on a CPU.
    at = jnp.min(jnp.where(ok.ravel(), ok.size, jnp.arange(ok.size, dtype=jnp.int32)))
    picked = [v if v.ndim == 0 else jnp.broadcast_to(v, ok.shape).ravel()[at] for v in values]
    entries = [jnp.where(at < ok.size, code, 0), at, *picked]
    verdict = jnp.pad(jnp.stack([_as_fact(e) for e in entries]), (0, MAX_FACTS - len(facts)))
    if collector is not None:
        collector.add(verdict)
    elif not isinstance(verdict, jax.core.Tracer):
        raise_if_failed(verdict)


def report(verdict: jax.Array) -> None:
    """Passes on a verdict, or a stack of them, that `checked` made inside a loop or branch."""
    verdicts = verdict.reshape(-1, 2 + MAX_FACTS)
    if (collector := _collector.get()) is not None and len(verdicts):
        collector.add(verdicts[jax.lax.argmax(verdicts[:, 0] != 0, 0, jnp.int32)])
    elif not isinstance(verdict, jax.core.Tracer):
        raise_if_failed(verdict)


def raise_if_failed(verdict: ArrayLike, net: str = "") -> None:
    """Raises the `OperatorError` that a verdict stands for. A stack of verdicts is fine too."""
    for code, at, *facts in np.asarray(verdict).reshape(-1, 2 + MAX_FACTS).tolist():
        if code in _messages:
            raise _messages[code].error(at, facts, net)
        expect(code == 0, "an operator refused its input in another process")


def checked(function: Callable[P, T]) -> Callable[P, tuple[T, jax.Array]]:
    """Makes `function` return `(result, verdict)`, for `raise_if_failed` outside the `jit`."""

    @functools.wraps(function)
    def with_verdict(*args: P.args, **kwargs: P.kwargs) -> tuple[T, jax.Array]:
        with collecting() as collector:
            return function(*args, **kwargs), collector.verdict()

    return with_verdict


def require_ids(ids: Rows, rows: Any, name: str = "indices", *, lowest: Any = 0) -> None:
    """Every real id is in `[lowest, rows)`, compared at the ids' full width."""
    expect_integers(ids, name)
    values = buffer_of(ids)
    if values.dtype.itemsize < 4:
        values = values.astype(jnp.int32)
    ok = (values >= lowest) & (values < rows)
    what, got, fix = ID_OUT_OF_RANGE
    require(
        ok | ~live(ids, ids.ndim) if isinstance(ids, Padded) else ok,
        what,
        got=got % {"ids": name, "at": "at"},
        fix=fix,
        id=values,
        lowest=lowest,
        rows=rows,
    )


def require_lengths(lengths: Rows, values: Rows, name: str, lengths_name: str = "lengths") -> None:
    """No length is negative, and they add up to the rows of `values`, the parameter `name`.

    Outside a net, `values` may have spare rows, so that callers can pad it to a static size.
    """
    expect_integers(lengths, lengths_name)
    expect_rank(lengths, lengths_name, 1)
    expect(values.ndim > 0, f"{name} must have rows", got="a scalar")
    sizes, count = masked(lengths), count_of(values)
    blob = f"'{{blob[{lengths_name}]}}'"
    require(sizes >= 0, "a length is negative", got=blob + "[{at}] is {length}", length=sizes)
    collector = _collector.get()
    in_net = collector is not None and bool(collector.sites[0].operator)
    total = jnp.sum(sizes, dtype=int)
    what, got, fix = LENGTHS_DO_NOT_ADD_UP
    got %= {"lengths": lengths_name, "values": name}
    ok = total == count if in_net else total <= count
    require(ok, what, got=got, fix=fix, total=total, count=count)


def require_same_rows(inputs: Mapping[str, Rows]) -> None:
    """All of `inputs`, by parameter name, have as many real rows as the first."""
    (first, model), *others = inputs.items()
    for name, x in others:
        if count_of(x) is not count_of(model):
            require(
                count_of(x) == count_of(model),
                "two inputs differ in their number of rows",
                got=f"'{{blob[{first}]}}' has {{a}}, and '{{blob[{name}]}}' has {{b}}",
                a=count_of(model),
                b=count_of(x),
            )
