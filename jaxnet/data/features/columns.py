"""Whole columns as keys, numbers and labels, with the meaning that `cells` gives each value."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnet.data.features import cells, loops
from jaxnet.data.files.limits import MAX_CELL_BYTES, TOO_LARGE
from jaxnet.data.files.notation import DOUBTFUL, Notation
from jaxnet.data.files.rows import BadValue

Rule = Callable[[Any, Notation], Any]
_RESPELLED = pa.array(list(cells.RESPELLED))
_LONGEST_RESPELLED = max(map(len, cells.RESPELLED))
_MISSING_NUMBERS = pa.array(sorted(cells.MISSING_NUMBERS))
_IN_MICROSECONDS = {unit("ns"): unit("us") for unit in (pa.duration, pa.time64)}
_NO_TEXT = pa.scalar(None, pa.string())


def plain(array: pa.Array) -> pa.Array:
    """The same values without a dictionary, and with text in Arrow's ordinary string type."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(array.storage.type):
        array = array.storage
    kind = array.type
    if getattr(kind, "unit", None) == "ns":  # Python's own types end at microseconds.
        coarser = _IN_MICROSECONDS.get(kind) or pa.timestamp("us", kind.tz)
        return array.cast(coarser, safe=False)
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if kind in (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null()):
        with contextlib.suppress(pa.ArrowInvalid):  # Binary ids are taken value by value.
            return array.cast(pa.string())
    return array


def small_dictionary(array: pa.Array) -> pa.Array | None:
    """A column's dictionary of text, with a null at its end, if that is less work than its rows."""
    if not pa.types.is_dictionary(array.type) or not is_text(values := array.dictionary):
        return None
    if len(values) > len(array) or values.nbytes > MAX_CELL_BYTES:
        return None
    return pa.concat_arrays([values, pa.nulls(1, values.type)])


def is_text(array: pa.Array) -> bool:
    return array.type == pa.string()


def text_bytes(text: pa.Array) -> tuple[np.ndarray, bytes]:
    """The offsets of a string array, from zero, and the bytes that they point into."""
    if len(text) == 0:
        return np.zeros(1, np.int32), b""
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return offsets - offsets[0], b"" if data is None else data[
        offsets[0] : offsets[-1]
    ].to_pybytes()


def as_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


@contextlib.contextmanager
def among(places: np.ndarray) -> Iterator[None]:
    """For work on the cells at `places`: a bad one is reported by its place in the whole."""
    try:
        yield
    except BadValue as problem:
        raise problem.at(places[problem.rows]) from None


def by_value(array: pa.Array, rule: Rule, notation: Notation) -> tuple[list[Any], np.ndarray]:
    """Applies `rule` to each distinct value. Returns the results, and each row's place in them."""
    try:
        encoded = array.dictionary_encode(null_encoding="encode")
        distinct, places = encoded.dictionary, encoded.indices.to_numpy()
    except pa.ArrowNotImplementedError:
        distinct, places = array, np.arange(len(array))
    # As NumPy scalars, float32 values keep their short spelling.
    floats = distinct.type == pa.float32()
    results, problems = [], {}
    for place, value in enumerate(
        distinct.to_numpy(zero_copy_only=False) if floats else distinct.to_pylist()
    ):
        try:
            results.append(rule(value, notation))
        except BadValue as problem:
            problems[place] = problem
    if problems:
        first = problems[min(problems)]
        alike = [place for place, problem in problems.items() if type(problem) is type(first)]
        raise first.at(np.flatnonzero(np.isin(places, alike)))
    return results, places


def floats_by_value(array: pa.Array, rule: Rule, notation: Notation) -> np.ndarray:
    results, places = by_value(array, rule, notation)
    return np.array(results, np.float64)[places]


def _keys_by_value(array: pa.Array, notation: Notation) -> pa.Array:
    results, places = by_value(array, cells.key, notation)
    return pa.array(results, pa.string()).take(places)


def keys(array: pa.Array, notation: Notation) -> pa.Array:
    """Strings without nulls, in which the empty one means missing."""
    array = plain(array)
    if pa.types.is_integer(array.type):
        return array.cast(pa.string()).fill_null("")
    if not is_text(array):
        return _keys_by_value(array, notation)
    text = pc.ascii_trim_whitespace(array.fill_null(""))
    offsets, data = text_bytes(text)
    lengths = np.diff(offsets)
    if len(data) > MAX_CELL_BYTES and lengths.max() > MAX_CELL_BYTES:
        raise BadValue(TOO_LARGE).at(np.flatnonzero(lengths > MAX_CELL_BYTES))
    unusual = np.zeros(len(text), bool)
    if ((lengths > 0) & (lengths <= _LONGEST_RESPELLED)).any():
        unusual |= as_mask(pc.is_in(text, _RESPELLED))
    if not data.isascii():
        unusual |= ~as_mask(pc.string_is_ascii(text))
    if b"." in data or b"," in data:
        unusual |= as_mask(pc.match_substring_regex(text, f"^{cells.PUNCTUATED_NUMBER}$"))
    if not unusual.any():
        return text
    mask = pa.array(unusual)
    return pc.replace_with_mask(text, mask, _keys_by_value(text.filter(mask), notation))


def plain_numbers(array: pa.Array, notation: Notation) -> np.ndarray | None:
    """float64, with NaN for missing values, or None if some value needs a closer look."""
    if is_text(array):
        if notation.decimal in (",", DOUBTFUL):
            if b"." in text_bytes(array)[1] or notation.decimal == DOUBTFUL:
                return None
            array = pc.replace_substring(array, ",", ".")
        array = pc.if_else(pc.is_in(array, _MISSING_NUMBERS), _NO_TEXT, array)
    elif not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return None
    try:
        # Arrow goes on after a failure, slowly, so a few values are tried first.
        if is_text(array):
            array[:16].cast(pa.float64())
        return _with_nans(array.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None


def _with_nans(floats: pa.Array) -> np.ndarray:
    if not (floats.null_count and loops.available()):
        return floats.to_numpy(zero_copy_only=False)
    loops.run("with_nans", floats, values := np.empty(len(floats)))
    return values


def numbers(array: pa.Array, notation: Notation) -> np.ndarray:
    """float64, with NaN for missing values."""
    array = plain(array)
    values = plain_numbers(array, notation)
    return floats_by_value(array, cells.number, notation) if values is None else values


def checked_numbers(array: pa.Array, notation: Notation, rule: Rule) -> np.ndarray:
    """Labels or weights. Where a rule takes a whole range, its two ends are enough to check."""
    array = plain(array)
    values = plain_numbers(array, notation)
    if values is not None and len(values):
        least = np.fmin.reduce(values)
        with contextlib.suppress(BadValue):
            for end in (least, np.fmax.reduce(values), values.min()):  # the last may be NaN
                rule(float(end), notation)
            if not (least < 0 and rule is cells.binary_label):
                return values
    return floats_by_value(array, rule, notation)
