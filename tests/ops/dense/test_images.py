import numpy as np
import pytest

from jaxnet import ops
from jaxnet.errors import OperatorError

random = np.random.default_rng(0)
IMAGES = random.normal(size=(2, 4, 5, 6)).astype(np.float32)
FILTERS = random.normal(size=(6, 2, 3, 2)).astype(np.float32)


def slide(x, kernel, stride, pads, summary, fill=0.0):
    """`summary` turns each window [N, C, h, w] into [N, M]."""
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=fill)
    tops, lefts = (range(0, n - k + 1, stride) for n, k in zip(x.shape[2:], kernel))
    rows = [[summary(x[:, :, i : i + kernel[0], j : j + kernel[1]]) for j in lefts] for i in tops]
    return np.transpose(rows, (2, 3, 0, 1))


def grouped_products(window):
    groups = window[:, :2], window[:, 2:]
    return np.stack([(groups[m // 3] * FILTERS[m]).sum((1, 2, 3)) for m in range(6)], 1)


def channels_last(x):
    return np.moveaxis(x, 1, -1)


def test_conv(check):
    bias = np.arange(6, dtype=np.float32)
    expected = slide(IMAGES, (3, 2), 2, (1, 0, 2, 1), grouped_products) + bias[:, None, None]
    window = {"group": 2, "stride": 2, "pads": (1, 0, 2, 1)}
    check(ops.conv, [IMAGES, FILTERS, bias], expected, kernel_h=3, kernel_w=2, **window)
    inputs = [channels_last(IMAGES), channels_last(FILTERS), bias]
    check(ops.conv, inputs, channels_last(expected), order="NHWC", **window)


def test_conv_transpose_spreads_each_pixel(check):
    expected = np.zeros((2, 2, 4 * 2 + 3 + 1, 5 * 2 + 2 + 1))
    for c, i, j in np.ndindex(IMAGES.shape[1:]):
        patch = IMAGES[:, c, i, j, None, None, None] * FILTERS[c]
        expected[:, :, 2 * i : 2 * i + 3, 2 * j : 2 * j + 2] += patch
    check(
        ops.conv_transpose, [IMAGES, FILTERS[:4]], expected[..., 1:-1, 1:-1], stride=2, adj=1, pad=1
    )


@pytest.mark.parametrize(
    ("function", "arguments", "pads", "summary", "fill"),
    [
        (ops.max_pool, {"pad": 1}, (1, 1, 1, 1), np.max, -np.inf),
        (ops.max_pool, {"legacy_pad": 3}, (0, 0, 0, 1), np.max, -np.inf),
        (ops.average_pool, {"legacy_pad": 2}, (1, 0, 1, 1), np.nanmean, np.nan),
        (ops.average_pool, {"pad_l": 2, "count_include_pad": True}, (0, 2, 0, 0), np.mean, 0),
        (ops.lp_pool, {}, (0, 0, 0, 0), lambda x, axis: np.linalg.norm(x, axis=axis), 0),
    ],
)
def test_pooling(check, function, arguments, pads, summary, fill):
    expected = slide(IMAGES, (3, 3), 2, pads, lambda window: summary(window, (2, 3)), fill)
    check(function, [IMAGES], expected, kernel=3, stride=2, **arguments)


def test_lrn(check):
    sums = np.stack([(IMAGES[:, max(0, c - 1) : c + 2] ** 2).sum(1) for c in range(4)], 1)
    check(ops.lrn, [IMAGES], IMAGES / np.sqrt(1 + sums), size=3, alpha=3.0, beta=0.5)


def test_resizing_and_rearranging(check):
    check(
        ops.resize_nearest, [IMAGES], IMAGES.repeat(2, 2)[..., ::2], height_scale=2, width_scale=0.5
    )
    check(
        ops.upsample_bilinear,
        [np.float32([[[[0, 3]]]])],
        np.float32([[[[0, 1, 2, 3]]]]),
        width_scale=2,
    )
    check(ops.channel_shuffle, [IMAGES], IMAGES[:, [0, 2, 1, 3]], group=2)
    check(ops.pad_image, [IMAGES], IMAGES[:, :, [0, 0, 1, 2, 3]], mode="edge", pad_t=1, pad_b=-1)
    even = IMAGES[:, :, :4]
    places = np.concatenate([even[:, :, i::2, j::2] for i, j in np.ndindex(2, 2)])
    check(ops.space_to_batch, [even], places)
    check(ops.batch_to_space, [places], even[..., 1:-1, 1:-1], pad=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.conv(IMAGES, FILTERS), "channels must match"),
        (lambda: ops.conv(IMAGES, FILTERS, group=2, kernel=3), "must match the filter"),
        (lambda: ops.conv(IMAGES, FILTERS, group=2, strid=2), "did you mean stride"),
        (lambda: ops.max_pool(IMAGES), "kernel must be given"),
        (lambda: ops.max_pool(IMAGES, kernel=6), "must fit"),
        (lambda: ops.max_pool(IMAGES, kernels=(2, 2, 2)), "must be 2 kernels"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(OperatorError, match=message):
        call()
