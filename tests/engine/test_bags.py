"""The kernel and the `jax.numpy` definition, each against a loop, on seeded random cases."""

import functools

import jax
import numpy as np
import pytest

from jaxnet.ops.bags import batched, chunked, native, portable
from jaxnet.ops.bags.layout import ADAGRAD, ROW_WISE_ADAGRAD, SGD, Bags, Read
from jaxnet.ops.repeats import find_repeats

needs_kernel = pytest.mark.skipif(not native.available(), reason="the kernel is not in use")


class Case:
    """Odd widths, empty lists, one id throughout, bad ids, and a feature that two tables read."""

    def __init__(self, seed, lists=None, longest=None, rows=None, widths=None):
        rng = np.random.default_rng(seed)
        lists = lists or int(rng.choice([1, 5, 70]))
        longest = longest or rng.choice([1, 3, 30], (2, 1))
        lengths = rng.integers(0, np.add(longest, 1), (2, lists)).astype(np.int32)
        self.reads = tuple(Read(f, bool(rng.integers(2))) for f in (0, 1, 0))
        self.rule, rows = seed % 3, rows or int(rng.choice([1, 9, 5000]))
        widths = np.array(widths or rng.choice([1, 3, 16, 24, 77, 130], 3))
        self.tables = [rng.standard_normal((rows, width), np.float32) for width in widths]
        shapes = {SGD: [], ADAGRAD: [t.shape for t in self.tables], ROW_WISE_ADAGRAD: [rows] * 3}
        self.moments = [rng.random(shape, np.float32) for shape in shapes[self.rule]]
        ids = [rng.integers(rows, size=total) for total in lengths.sum(1)]
        dtype = [np.int32, np.int64][seed % 2]
        if seed % 4 == 3 and len(ids[1]):
            ids[1][rng.integers(len(ids[1]), size=2)] = rng.choice([-1, rows, 2**32], 2)
        bags = Bags.pack(ids, lengths, dtype).with_windows()
        weights = rng.standard_normal(len(bags.ids), np.float32) if seed % 5 < 2 else None
        bags.ids[lengths.sum() :] = -77
        self.bags = Bags(bags.ids, lengths, bags.counts, weights, bags.widest, bags.single)
        self.gradient = rng.standard_normal((lists, widths.sum()), np.float32)
        self.rates = np.float32([[-0.1, 1e-3, 1], [0.2, 0.5, 0.999], [-0.3, 1e-5, 0]])

    def uses(self, read):
        """(place in the feature, list, id, factor) for each id."""
        lengths, start = self.bags.lengths[read.feature], self.bags.counts[: read.feature].sum()
        for at, owner in enumerate(np.repeat(np.arange(len(lengths)), lengths)):
            weight = 1.0 if self.bags.weights is None else float(self.bags.weights[start + at])
            yield (
                at,
                owner,
                self.bags.ids[start + at],
                weight / (lengths[owner] if read.mean else 1),
            )

    def pool_by_loop(self):
        pooled, findings = [], []
        for table, read in zip(self.tables, self.reads):
            pooled.append(np.zeros((self.bags.lengths.shape[1], table.shape[1])))
            lengths, bad = self.bags.lengths[read.feature], []
            for at, owner, row, factor in self.uses(read):
                known = 0 <= row < len(table)
                pooled[-1][owner] += factor * table[row] if known else np.nan
                bad += [] if known else [(at, row)]
            count = sum(lengths)
            findings.append([min(lengths), count, count, *min(bad, default=(count, 0))])
        return np.concatenate(pooled, 1), np.transpose(findings)

    def update_by_loop(self):
        tables, moments = jax.tree.map(lambda x: x.astype(float), (self.tables, self.moments))
        gradients = np.split(self.gradient, np.cumsum([t.shape[1] for t in tables])[:-1], 1)
        for at, (table, (rate, epsilon, decay)) in enumerate(zip(tables, self.rates)):
            terms = {}
            for _, owner, row, factor in self.uses(self.reads[at]):
                if 0 <= row < len(table):
                    terms.setdefault(row, []).append(factor * gradients[at][owner].astype(float))
            for row, parts in terms.items():
                if self.rule == SGD:
                    table[row] = float(decay) ** len(parts) * table[row] + rate * sum(parts)
                    continue
                g = sum(parts) + decay * table[row]
                moments[at][row] += g * g if self.rule == ADAGRAD else np.mean(g * g)
                table[row] += rate * g / (np.sqrt(moments[at][row]) + epsilon)
        return tables, moments

    def by(self, module, ok=True, **options):
        def both(tables, moments, bags, gradient, ok):
            fixed = {"reads": self.reads, "rule": self.rule, "decays": self.rates[:, 2].any()}
            update = functools.partial(module.update, **fixed, **options)
            pooled = module.pool(tables, bags, reads=self.reads, **options)
            return pooled, update(tables, moments, bags, gradient, self.rates, ok)

        with jax.enable_x64(True):
            return jax.device_get(
                jax.jit(both)(self.tables, self.moments, self.bags, self.gradient, ok)
            )

    def check(self, module, **options):
        expected = jax.tree.leaves((self.pool_by_loop(), self.update_by_loop()))
        for got, wanted in zip(jax.tree.leaves(self.by(module, **options)), expected, strict=True):
            if got.dtype.kind == "i":
                np.testing.assert_array_equal(got, wanted)
            largest = np.nanmax(np.abs(wanted), initial=1)  # long float32 sums cancel
            np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-5 * largest)


@needs_kernel
@pytest.mark.parametrize("seed", range(60))
def test_the_kernel_matches_a_loop(seed):
    Case(seed).check(native)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 60))]
)
def test_the_definition_matches_a_loop(seed):
    Case(seed).check(portable, in_chunks=False)


@pytest.mark.parametrize(
    "seed", [5, 7, *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 38))]
)
def test_so_does_the_definition_in_chunks(seed, monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK", 64)
    Case(seed, lists=70, longest=30).check(portable, in_chunks=True)


@pytest.mark.parametrize("seed", [0, 2])
def test_more_repeated_ids_than_one_round_has_room_for(seed, monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK", 64)
    case = Case(seed, lists=60, longest=30, rows=400)
    uses = np.bincount(case.bags.ids[: case.bags.counts[0]])
    assert (uses == 1).any() and (uses > 1).sum() > 2 * case.bags.widest // 8
    case.check(portable, in_chunks=True)


@pytest.mark.parametrize("seed", [1, 2])
def test_tables_that_share_a_loop_may_need_unlike_numbers_of_chunks_and_rounds(seed, monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK", 64)
    case = Case(seed, lists=60, longest=[[30], [3]], rows=400, widths=[8, 8, 8])
    case.rates[:, 2] = 0
    assert case.bags.counts[0] > case.bags.counts[1] + 4 * chunked.CHUNK
    case.check(portable, in_chunks=True)


@needs_kernel
@pytest.mark.parametrize("width", range(2, 80, 3))
def test_the_kernel_cuts_a_row_of_any_width_into_pieces(width):
    Case(width, lists=5, widths=[width, width + 1, width + 2]).check(native)


def test_like_tables_are_handled_as_one():
    Case(1, lists=70, longest=30, widths=[16, 16, 16]).check(portable, in_chunks=False)


@needs_kernel
@pytest.mark.parametrize("seed", range(3))
def test_threads_and_vector_widths_change_no_bit(seed):
    case = Case(seed, lists=1100, longest=30)
    case.check(native)
    together = case.by(native)
    try:
        for bits in (128, 256):
            native.choose_vectors(bits)
            jax.tree.map(np.testing.assert_array_equal, case.by(native), together)
    finally:
        native.choose_vectors()
    # Alone, a table is shared out among the threads differently.
    case.tables, case.moments, case.reads = case.tables[:1], case.moments[:1], case.reads[:1]
    case.gradient = case.gradient[:, : case.tables[0].shape[1]]
    np.testing.assert_array_equal(case.by(native)[1][0][0], together[1][0][0])


@needs_kernel
@pytest.mark.parametrize("seed", range(12))
def test_wild_lengths_and_counts_keep_the_kernel_inside_its_buffers(seed):
    case, rng = Case(seed, lists=9), np.random.default_rng(seed)
    case.bags.lengths[:] = rng.choice([-5, 0, 3, 2**31 - 1], (2, 9))
    case.bags.counts[:] = rng.choice([-1, 7, 2**31 - 1], 2)
    (pooled, _), (tables, _) = case.by(native)
    assert pooled.shape == case.gradient.shape
    assert all(np.isfinite(table).all() for table in tables)


@needs_kernel
def test_the_kernel_writes_nothing_after_a_failed_check():
    case = Case(1, lists=9)
    jax.tree.map(
        np.testing.assert_array_equal, case.by(native, False)[1], (case.tables, case.moments)
    )


@pytest.mark.parametrize("bound", [None, 300, "as on a GPU"])
def test_repeats_are_found(bound, monkeypatch):
    if isinstance(bound, str):
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    rng = np.random.default_rng(0)
    ids, wanted = rng.integers(300, size=500, dtype=np.int32), rng.random(500) < 0.8
    distinct, places = jax.jit(find_repeats, static_argnums=2)(ids, wanted, bound)
    assert sorted(distinct.exact()) == sorted(set(ids[wanted]))
    np.testing.assert_array_equal(distinct.exact()[places[wanted]], ids[wanted])
    assert (places[~wanted] == 500).all()


@pytest.mark.parametrize("width", [1, 16, 77])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_kernel_takes_rows_as_the_definition_does(width, dtype):
    rng = np.random.default_rng(width)
    table, ids = (
        rng.standard_normal((50, width), np.float32),
        rng.integers(-1, 51, (3000, 3), dtype),
    )
    table[0, 0], ids[0, 0] = -0.0, np.iinfo(dtype).min + 1
    known = (ids >= 0) & (ids < 50)
    expected = np.where(known[..., None], table[np.where(known, ids, 0)], np.float32(np.nan))
    with jax.enable_x64(True):
        for rows, first in (
            batched.take(table, ids),
            portable.take(jax.device_put(table), ids, in_chunks=False),
        ):
            assert np.asarray(rows).tobytes() == expected.tobytes()
            np.testing.assert_array_equal(first, expected.flat[0])
