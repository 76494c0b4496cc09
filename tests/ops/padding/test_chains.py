"""Random chains of ragged operators, as created nets, agree with the operators one by one."""

import jax
import numpy as np
import pytest

from jaxnet import core, ops, workspace
from jaxnet.engine import steps, tracer

BATCH_SIZES = [3, 40, 0, 2]  # the values cross a rung of the capacity ladder and come back


def masked_by_value(net, x, lengths):
    keep = net.GT([net.ReduceBackSum(x), "threshold"], broadcast=1)
    return net.BooleanMask([x, keep]), net.BooleanMaskLengths([lengths, keep])


def one_shard(net, x, lengths):
    keys = net.LengthsRangeFill(lengths)
    *_, lengths, _, x = net.LengthsPartition([lengths, keys, x], 6)
    return x, lengths


def sharded_and_rejoined(net, x, lengths):
    keys = net.LengthsToSegmentIds(lengths)
    _, first, _, second = net.Partition([keys, x], 4)
    return net.GatherByKey([keys, net.Tanh(first), second]), lengths


def centred(net, x, lengths):
    means = net.LengthsMean([x, lengths])
    return net.Sub([x, net.LengthsBroadcast([means, lengths, x])]), lengths


# Each takes rows [N, 2] and their lengths to others.
LINKS = [
    masked_by_value,
    one_shard,
    sharded_and_rejoined,
    centred,
    lambda net, x, n: (net.FC([x, "w", "b"]), n),
    lambda net, x, n: (net.LengthsSoftmax([x, n]), n),
    lambda net, x, n: (net.LengthsTile([net.LengthsMax([x, n]), n]), n),
    lambda net, x, n: net.PadEmptySamples([n, x], 2)[::-1],
    lambda net, x, n: net.AddPadding([x, n], 2, end_padding_width=0),
    lambda net, x, n: (net.UnpackSegments([n, net.PackSegments([n, x])]), n),
    lambda net, x, n: net.GatherRanges([x, net.ExpandDims(net.LengthsToRanges(n), dims=[1])], 2),
    lambda net, x, n: (x, net.LengthsSplit(n, n_split=2)),
    lambda net, x, n: (net.Gather([x, net.LengthsPositions([n, x])]), n),
]


def random_chain(rng):
    net, x, lengths = core.Net("chain"), "x", "lengths"
    for link in rng.choice(LINKS, 3, replace=False):
        x, lengths = link(net, x, lengths)
    # Each of these must see the true number of rows. The added row keeps the slices legal.
    x = net.Concat([x, "w"], 2, axis=0)[0]
    ends = [net.Shape(x), net.Size(x), net.ReduceFrontMean(x), net.Softmax(x, axis=0)]
    ends += [
        net.Slice(x, starts=[1, 0], ends=[-2, -1]),
        net.Slice(x, starts=[-3, 0], ends=[-1, -1]),
    ]
    return net, [str(blob) for blob in (*ends, lengths)]


def one_by_one(net, feeds):
    """Calls each operator's function on exact arrays."""
    blobs = dict(feeds)
    for op in net.Proto().op:
        step, inputs = steps.bind(op), [blobs[name] for name in op.input]
        sizes = {name: tracer.compute_size(step, name, inputs) for name in tracer.open_sizes(step)}
        with jax.enable_x64(True):
            keywords = step.arguments | sizes
            result = jax.jit(lambda *x, f=step.definition.function, k=keywords: f(*x, **k))(*inputs)
        for name, y in zip(op.output, result if isinstance(result, tuple) else [result]):
            blobs[name] = y.exact() if isinstance(y, ops.Padded) else np.array(y)
    return blobs


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 16))]
)
def test_a_created_net_follows_batches_that_grow_shrink_and_are_empty(seed):
    rng = np.random.default_rng(seed)
    net, wanted = random_chain(rng)
    floats = lambda *shape: rng.normal(size=shape).astype(np.float32)  # noqa: E731
    feeds = {"w": floats(2, 2), "b": floats(2), "threshold": np.float32([0.123])}
    workspace.ResetWorkspace()
    for turn, lists in enumerate(BATCH_SIZES):
        lengths = rng.integers(6, size=lists, dtype=np.int32)
        feeds |= {"lengths": lengths, "x": floats(lengths.sum(), 2)}
        for name, value in feeds.items():
            workspace.FeedBlob(name, value)
        if turn == 0:
            workspace.CreateNet(net)
        workspace.RunNet(net)
        expected = one_by_one(net, feeds)
        for name in wanted:
            actual = workspace.FetchBlob(name)
            np.testing.assert_allclose(actual, expected[name], rtol=1e-4, atol=1e-5, strict=True)
