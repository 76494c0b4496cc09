"""Operators that move values about, against the same done to Python lists."""

import itertools

import numpy as np
import pytest

from jaxnet import ops

LISTS = [[7, -3, 7], [], [4], [], [2, 9]]
OTHERS = [[1, 7], [5], [], [], [9]]


def flat(lists):
    return np.array([*itertools.chain(*lists)], np.int32)


def lengths(lists):
    return np.array([*map(len, lists)], np.int32)


VALUES, LENGTHS = flat(LISTS), lengths(LISTS)


def same(actual, *expected):
    actual = actual if isinstance(actual, tuple) else (actual,)
    assert [x.tolist() for x in actual] == [np.asarray(x).tolist() for x in expected]


def filled(width, fill):
    return [(row + [fill] * width)[:width] for row in LISTS]


def test_a_row_for_each_value(run):
    owners = flat([b] * len(row) for b, row in enumerate(LISTS))
    places = flat(range(len(row)) for row in LISTS)
    same(run(ops.lengths_to_segment_ids, LENGTHS, capacity=8), owners)
    same(run(ops.lengths_range_fill, LENGTHS, capacity=6), places)
    same(run(ops.lengths_positions, LENGTHS, VALUES), places)
    same(run(ops.lengths_tile, -LENGTHS, LENGTHS, capacity=9), -LENGTHS[owners])
    same(run(ops.lengths_broadcast, -LENGTHS, LENGTHS, VALUES), -LENGTHS[owners])
    weights = run(ops.lengths_to_weights, LENGTHS, capacity=6)
    np.testing.assert_allclose(weights, LENGTHS[owners] ** -0.5, rtol=1e-6)
    same(run(ops.segment_ids_to_lengths, owners, num_segments=5), LENGTHS)


def test_other_forms_of_lengths(run):
    same(run(ops.lengths_to_offsets, LENGTHS, include_last_offset=True), [0, 3, 3, 4, 4, 6])
    same(run(ops.lengths_to_ranges, LENGTHS), [[0, 3], [3, 0], [3, 1], [4, 0], [4, 2]])
    same(run(ops.lengths_split, LENGTHS, n_split=2), [2, 1, 0, 0, 1, 0, 0, 0, 1, 1])
    same(run(ops.lengths_to_shape, np.array([2, 2, 2])), [3, 2])


def test_packing_and_back(run):
    packed, present = run(ops.pack_segments, LENGTHS, VALUES, capacity=4, return_presence_mask=True)
    same((packed, present), filled(4, 0), np.array(filled(4, 0)) != 0)
    same(run(ops.unpack_segments, LENGTHS, packed), VALUES)
    same(run(ops.unpack_segments, LENGTHS, packed[:, :1], max_length=1), [7, 4, 2])
    same(run(ops.lengths_pad, VALUES, LENGTHS, target_length=3), flat(filled(3, -1)))
    same(run(ops.pack_rnn_sequence, VALUES, LENGTHS, capacity=4), packed.T)
    backwards = run(ops.reverse_packed_segs, packed.T, LENGTHS)
    same(run(ops.unpack_rnn_sequence, backwards, LENGTHS), flat(row[::-1] for row in LISTS))
    same(run(ops.variable_length_sequence_padding, np.ones((4, 5), np.int32), LENGTHS), present.T)


def test_rows_at_the_ends_of_lists(run):
    widths = {"padding_width": 2, "end_padding_width": 1}
    framed = [[10, 10, *row, 20] for row in LISTS]
    actual = run(ops.add_padding, VALUES, LENGTHS, np.int32(10), np.int32(20), **widths)
    same(actual, flat(framed), lengths(framed))
    same(run(ops.remove_padding, *actual, **widths), VALUES, LENGTHS)
    same(run(ops.gather_padding, *actual, **widths), 100, 100)


@pytest.mark.parametrize("lists", [LISTS, [[]], []], ids=["some", "all", "no lists"])
def test_empty_lists_get_a_zero(run, lists):
    padded = [row or [0] for row in lists]
    actual = run(ops.pad_empty_samples, lengths(lists), flat(lists), -flat(lists)[:, None])
    same(actual, lengths(padded), flat(padded), -flat(padded)[:, None])


@pytest.mark.parametrize("pack", [False, True])
def test_partition_with_negative_keys_and_an_empty_shard(run, pack):
    extras = np.arange(12.0).reshape(6, 2)
    parts = run(ops.lengths_partition, LENGTHS, VALUES, extras, shards=5, pack_first_input=pack)
    for shard in range(5):
        kept = [[k // 5 if pack else k for k in row if k % 5 == shard] for row in LISTS]
        same(
            parts[3 * shard : 3 * shard + 3], lengths(kept), flat(kept), extras[shard == VALUES % 5]
        )
    plain = run(ops.partition, VALUES.reshape(2, 3), extras.reshape(2, 3, 2), shards=5)
    same(plain[1::2], *parts[2::3])
    same(run(ops.gather_by_key, VALUES, *parts[2::3]), extras)


def test_runs_of_rows(run):
    ranges = np.array([[[4, 2], [0, 1]], [[0, 0], [1, 2]]])
    same(run(ops.gather_ranges, VALUES, ranges, capacity=8), [2, 9, 7, -3, 7], [3, 2])
    dense = run(ops.gather_ranges_to_dense, VALUES, ranges, -VALUES, lengths=(2, 2))
    same(dense, [[9, 2], [0, 0]], [[0, 0], [7, -3]])
    actual = run(ops.lengths_gather, VALUES, LENGTHS, np.array([4, 1, 0, 4]), capacity=8)
    same(actual, LISTS[4] + LISTS[0] + LISTS[4])
    same(run(ops.split_by_lengths, VALUES, lengths=LENGTHS, axis=0), *LISTS)


def test_gathers_and_scatters(run):
    cube, ids = np.arange(24, dtype=np.int32).reshape(2, 4, 3), np.array([[3, 0], [1, 1]])
    same(run(ops.gather, cube, np.array([-1, 0])), cube[[1, 0]])
    same(run(ops.batch_gather, cube, ids), cube[:, ids])
    same(run(ops.batch_gather, cube, ids, match_outer=True), [cube[0, [3, 0]], cube[1, [1, 1]]])
    same(run(ops.sparse_to_dense, ids, ids + 1, output_first_dim=5), [1, 4, 0, 4, 0])
    same(run(ops.scatter_assign, VALUES, ids[0], np.int32([5, 6])), [6, -3, 7, 5, 2, 9])
    same(run(ops.scatter, 0 * ids, np.array([[1], [0]]), np.array([[8], [9]])), [[0, 8], [9, 0]])


def test_masks(run):
    keep, kept = VALUES > 3, [[x for x in row if x > 3] for row in LISTS]
    same(run(ops.boolean_mask, VALUES, keep), flat(kept), np.flatnonzero(keep))
    same(run(ops.boolean_mask_lengths, LENGTHS, keep), lengths(kept))
    same(run(ops.boolean_unmask, keep, VALUES[keep], ~keep, VALUES[~keep]), VALUES)
    same(run(ops.remove_data_blocks, VALUES, np.array([5, 0, 5])), VALUES[1:5])
    ones = np.ones((5, 3), np.float32)
    same(
        run(ops.sequence_mask, ones, LENGTHS, mode="sequence", grad=True),
        np.array(filled(3, 0)) != 0,
    )
    same(run(ops.sequence_mask, ones, mode="upper", fill_val=0.0), np.tril(ones))


def test_sets_of_ids(run):
    same(run(ops.unique, VALUES), *np.unique(VALUES, return_inverse=True))
    same(run(ops.find_duplicate_elements, VALUES), [2])
    same(run(ops.find, VALUES, np.array([7, 8, -3]), missing_value=-5), [2, -5, 1])
    merged = [sorted({*a, *b}) for a, b in zip(LISTS, OTHERS)]
    actual = run(ops.merge_id_lists, LENGTHS, VALUES, lengths(OTHERS), flat(OTHERS))
    same(actual, lengths(merged), flat(merged))
    same(run(ops.key_split, np.array([2, 0, 2]), categorical_limit=3), [1], [], [0, 2])


def test_top_values(run):
    values, places = run(ops.lengths_top_k, VALUES.astype(np.float32), LENGTHS, k=2)
    same(values, [[*sorted(row, reverse=True), 0, 0][:2] for row in LISTS])
    same(places, [[0, 2], [-1, -1], [0, -1], [-1, -1], [1, 0]])
    same(run(ops.flexible_top_k, VALUES.reshape(2, 3), np.array([2, 1])), [7, 7, 9], [0, 2, 2])


def test_dense_rows_and_back(run):
    ids, sizes, weights = flat(OTHERS), lengths(OTHERS), np.float32([1, 2, 3, 4])
    dense = np.zeros((5, 10), np.float32)
    dense[np.repeat(range(5), sizes), ids] = weights
    same(run(ops.batch_sparse_to_dense, sizes, ids, weights, dense_last_dim=10), dense)
    same(run(ops.batch_dense_to_sparse, sizes, ids, dense), weights)
    same(run(ops.dense_vector_to_id_list, dense), sizes, ids)
    same(run(ops.segment_one_hot, sizes, ids, size=10), dense > 0)
    same(run(ops.one_hot, ids, size=10), np.eye(10)[ids])


def test_a_map_is_read_at_the_masks_ids_and_a_repeated_id_gives_its_last_value(run):
    actual = run(ops.sparse_to_dense_mask, VALUES, np.arange(6), np.int32(-1), LENGTHS, mask=(9, 7))
    same(actual, [[-1, 2], [-1, -1], [-1, -1], [-1, -1], [5, -1]])


def test_feature_maps(run):
    features = [(b, f, row) for b in range(5) for f, row in ((11, LISTS[b]), (5, OTHERS[b])) if row]
    examples, keys, rows = zip(*features)
    inputs = [x for r in (LISTS, OTHERS) for x in (lengths(r), flat(r), lengths(r) > 0)]
    merged = run(ops.merge_single_list_feature_tensors, *inputs, feature_ids=(11, 5))
    same(merged, np.bincount(examples), keys, lengths(rows), flat(rows))

    twice = [x for b in range(5) for _ in range(2) for x in features if x[0] == b]
    examples, keys, rows = zip(*twice)
    actual = run(ops.merge_multi_list_feature_tensors, *merged, *merged)
    same(actual, np.bincount(examples), keys, lengths(rows), flat(rows))
