"""Bad input, awkward types, and what other libraries get wrong."""

import functools

import jax
import numpy as np
import pytest

from jaxnet import core, ops, workspace
from jaxnet.errors import OperatorError

TABLE, X = np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([1, 2, 3, 4])


def in_a_net(name, *inputs, outputs=1, **arguments):
    names = [f"x{at}" for at in range(len(inputs))]
    for blob, value in zip(names, inputs):
        workspace.FeedBlob(blob, np.asarray(value))
    results = [f"y{at}" for at in range(outputs)]
    workspace.RunOperatorOnce(core.CreateOperator(name, names, results, **arguments))
    return workspace.FetchBlob(results[0])


def test_packing_cuts_long_lists_and_their_gradient():
    net = core.Net("packing")
    loss = net.SumElements(net.PackSegments(["lengths", "x"], "packed", max_length=2))
    net.AddGradientOperators([loss])
    workspace.FeedBlob("x", X)
    workspace.FeedBlob("lengths", np.int32([3, 1]))
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("packed").tolist() == [[1, 2], [4, 0]]
    assert workspace.FetchBlob("x_grad").tolist() == [1, 1, 0, 1]


def test_half_precision_is_added_up_in_float32():
    ones, lengths = np.ones((4096, 1), np.float16), np.int32([4096])
    assert in_a_net("SparseLengthsSum", ones, np.arange(4096), lengths).tolist() == [[4096]]
    assert in_a_net("LengthsSum", ones, lengths).tolist() == [[4096]]


def test_lengths_and_labels_may_be_int64():
    assert in_a_net("SparseLengthsSum", TABLE, [0, 2], np.int64([2])).tolist() == [[6, 8]]
    assert in_a_net("LengthsMean", X, np.int64([3, 1])).tolist() == [2, 4]
    loss = in_a_net("LabelCrossEntropy", np.float32([[0.75, 0.25]]), np.int64([1]))
    np.testing.assert_allclose(loss, [np.log(4)], rtol=1e-6)


def test_strings_are_moved_like_numbers():
    packed = in_a_net("PackSegments", [2, 1], [b"a", b"bc", b"d"])
    assert packed.tolist() == [[b"a", b"bc"], [b"d", b""]]


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "message"),
    [
        ("Gather", (TABLE, [2**32 + 1]), {}, r"'x1'\[0\] is 4294967297, outside \[0, 3\)"),
        ("Gather", (TABLE, [-4]), {}, "is -4"),
        ("Gather", (TABLE, [0.0]), {}, "indices must hold integers"),
        ("LengthsSum", (X, [1, 2]), {}, "adds up to 3, and 'x0' has 4 rows"),
        ("LengthsSum", (X, [5, -1]), {}, "a length is negative"),
        ("LengthsSum", (X, [[4]]), {}, "lengths must have rank 1"),
        ("LengthsPad", (X, [1, 3]), {"target_length": 2}, r"'x1'\[1\] is 3"),
        ("LengthsTile", (X, [1, 1, 1, 3]), {"capacity": 4}, "6 rows, for capacity=4"),
        ("SortedSegmentSum", (X, [0, 1, 0, 1]), {}, "must be sorted"),
        ("GatherRanges", (X, [[[3, 2]]]), {}, "2 rows from 3, of 4"),
        ("GatherByKey", ([0, 1], X[:1], X[:2]), {}, "part 1 has 2 rows for 1 places"),
        ("BooleanMask", (X, [True]), {}, "rows"),
        ("SparseAdagrad", (TABLE, TABLE, [0], X[None], X[:1]), {}, "the table's width"),
        ("PackSegments", ([4], X), {"max_lenght": 2}, "did you mean max_length"),
    ],
)
def test_bad_input_is_refused_by_name(name, inputs, arguments, message):
    with pytest.raises(OperatorError, match=f"(?s)^{name}.*{message}"):
        in_a_net(name, *inputs, **arguments)


@pytest.mark.parametrize(
    "call",
    [
        ops.index_hash,
        ops.unique,
        lambda ids: ops.merge_id_lists(np.array([1]), ids),
        lambda ids: ops.pad_empty_samples(np.array([1]), ids),
        lambda ids: ops.partition(np.array([0]), ids, shards=1),
    ],
)
def test_a_direct_call_never_cuts_an_id_to_32_bits(call):
    with pytest.raises(OperatorError, match="32 bits"):
        call(np.array([2**32 + 1]))


def test_a_direct_call_raises_too():
    with pytest.raises(OperatorError, match="is 3, outside"):
        ops.gather(TABLE, np.array([3]))


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        (ops.gather, (TABLE, [3])),
        (ops.sparse_lengths_max, (TABLE, [0, -1], [2])),
        (ops.lengths_sum, (X, [5])),
        (ops.lengths_mean, (X, [-1])),
        (functools.partial(ops.unsorted_segment_sum, num_segments=2), (X, [0, 0, 1, 2])),
        (functools.partial(ops.sparse_to_dense, output_first_dim=2), ([0, 2], X[:2])),
        (functools.partial(ops.pack_segments, capacity=3), ([4], X)),
        (functools.partial(ops.one_hot, size=2), ([2],)),
        (functools.partial(ops.lengths_tile, capacity=2), (X[:1], [3])),
    ],
)
def test_under_a_bare_jit_bad_input_gives_nan(operator, inputs):
    result = jax.jit(operator)(*map(np.asarray, inputs))
    assert np.isnan(jax.tree.leaves(result)[0]).all()


def test_under_a_bare_jit_a_bad_id_updates_no_row():
    step = jax.jit(ops.sparse_adagrad)
    param, moment = step(TABLE, TABLE, np.array([-1, 3]), TABLE[:2], X[:1])
    np.testing.assert_array_equal([param, moment], [TABLE, TABLE])
