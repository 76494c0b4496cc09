"""Operators on text, which run on the host. Strings are UTF-8 bytes in object arrays."""

from __future__ import annotations

import itertools
import re
from typing import Literal

import numpy as np

from jaxnet.engine import host_operator
from jaxnet.onnx.tensors import map_elements
from jaxnet.ops.checks import expect, expect_rank


@host_operator("onnx::StringConcat")
def string_concat(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return map_elements(bytes.__add__, x, y)


@host_operator("onnx::RegexFullMatch")
def regex_full_match(x: np.ndarray, *, pattern: str) -> np.ndarray:
    # ONNX asks for RE2, whose \d and \w are ASCII and which has classes that Python lacks.
    expect("[:" not in pattern, "named character classes are not supported", got=pattern)
    try:
        matcher = re.compile(pattern, re.ASCII)
    except re.error as error:
        expect(False, f"the pattern is not supported: {error}", got=pattern)
    return map_elements(lambda text: bool(matcher.fullmatch(text.decode())), x, dtype=bool)


@host_operator("onnx::StringSplit")
def string_split(
    x: np.ndarray, *, delimiter: bytes = b"", maxsplit: int = -1
) -> tuple[np.ndarray, np.ndarray]:
    split = [text.split(delimiter or None, maxsplit) for text in x.flat]
    counts = np.array([len(parts) for parts in split], np.int64)
    table = np.full((x.size, counts.max(initial=0)), b"", object)
    for row, parts in zip(table, split):
        row[: len(parts)] = parts
    return table.reshape(*x.shape, table.shape[1]), counts.reshape(x.shape)


@host_operator("onnx::StringNormalizer", ignore=("locale",))
def string_normalizer(
    x: np.ndarray,
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"] = "NONE",
    is_case_sensitive: bool = False,
    stopwords: tuple[str, ...] = (),
) -> np.ndarray:
    expect(x.shape[:-1] in ((), (1,)), "the shape must be [C] or [1, C]", got=str(x.shape))
    fold = str if is_case_sensitive else str.lower
    change = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}[case_change_action]
    dropped = {fold(word) for word in stopwords}
    words = [text.decode() for text in x.flat]
    kept = [change(word).encode() for word in words if fold(word) not in dropped]  # type: ignore[operator]
    return np.array(kept or [b""], object).reshape(*x.shape[:-1], -1)


@host_operator("onnx::TfIdfVectorizer")
def tf_idf_vectorizer(
    x: np.ndarray,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: tuple[int, ...],
    ngram_indexes: tuple[int, ...],
    pool_int64s: tuple[int, ...] = (),
    pool_strings: tuple[bytes, ...] = (),
    weights: tuple[float, ...] = (),
) -> np.ndarray:
    expect_rank(x, "X", 1, 2)
    pool = pool_strings or pool_int64s
    sections = enumerate(itertools.pairwise([*ngram_counts, len(pool)]), 1)
    grams = [pool[at : at + n] for n, (start, end) in sections for at in range(start, end, n)]
    column_of = dict(zip(grams, ngram_indexes))
    rows = np.atleast_2d(x).tolist()
    counts = np.zeros((len(rows), max(ngram_indexes) + 1), np.float32)
    for found, row in zip(counts, rows):
        for length in range(min_gram_length, max_gram_length + 1):
            for gap in range(1, 2 if length == 1 else max_skip_count + 2):
                for gram in zip(*(row[at * gap :] for at in range(length))):
                    if gram in column_of:
                        found[column_of[gram]] += 1
    if mode == "IDF":
        counts = np.minimum(counts, 1)
    if mode != "TF" and weights:
        counts[:, ngram_indexes] *= np.array(weights, np.float32)
    return counts if x.ndim == 2 else counts[0]
