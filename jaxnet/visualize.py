"""Shows images and convolution filters in the current figure. It needs matplotlib."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnet.errors import DataError

__all__ = ["NCHW", "NHWC", "ChannelFirst", "ChannelLast"]


def ChannelFirst(arr: np.ndarray) -> np.ndarray:
    return np.moveaxis(arr, -1, -3)


def ChannelLast(arr: np.ndarray) -> np.ndarray:
    return np.moveaxis(arr, -3, -1)


def tiled(patches: np.ndarray, ncols: int | None = None) -> np.ndarray:
    """[N, H, W, C] patches in a grid, one pixel apart, on a background of their mean."""
    count, height, width, channels = patches.shape
    columns = ncols or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    grid = np.full((rows * (height + 1) - 1, columns * (width + 1) - 1, channels), patches.mean())
    for at, patch in enumerate(patches):
        top, left = at // columns * (height + 1), at % columns * (width + 1)
        grid[top : top + height, left : left + width] = patch
    return grid


class _Viewer:
    """Each method draws an image, and returns it."""

    def __init__(self, channels_last: Callable[[np.ndarray], np.ndarray]) -> None:
        self._channels_last = channels_last

    def _show(self, patches: np.ndarray, ncols: int | None, cmap: Any) -> np.ndarray:
        from matplotlib import pyplot

        if patches.ndim != 4 or patches.shape[-1] not in (1, 3, 4) or not patches.size:
            fix = "ShowChannels draws any number of channels"
            raise DataError("images need 1, 3 or 4 channels", got=str(patches.shape), fix=fix)
        image = tiled(patches, ncols)
        image = image[:, :, 0] if image.shape[-1] == 1 else image
        pyplot.imshow((image - image.min()) / (np.ptp(image) or 1), cmap=cmap or "gray")
        pyplot.axis("off")
        return image

    def ShowSingle(self, patch: np.ndarray, cmap: Any = None) -> np.ndarray:
        patch = patch[..., None] if patch.ndim == 2 else self._channels_last(patch)
        return self._show(patch[None], None, cmap)

    def ShowMultiple(
        self, patches: np.ndarray, ncols: int | None = None, cmap: Any = None
    ) -> np.ndarray:
        return self._show(self._channels_last(patches), ncols, cmap)

    def ShowChannels(self, patch: np.ndarray, cmap: Any = None) -> np.ndarray:
        return self._show(ChannelFirst(self._channels_last(patch))[..., None], None, cmap)


NHWC = _Viewer(np.asarray)
NCHW = _Viewer(ChannelLast)
