"""Operators on dense tensors, a file for each family."""

from jaxnet.ops.dense import (
    activations,
    batch_norm,
    binary,
    combining,
    conversions,
    convolution,
    cross_entropies,
    distances,
    encodings,
    fillers,
    images,
    joining,
    losses,
    metrics,
    named_gradients,
    normalization,
    pooling,
    products,
    random_fillers,
    reductions,
    scaling,
    schedules,
    selection,
    shapes,
    unary,
)
from jaxnet.ops.dense.activations import *
from jaxnet.ops.dense.batch_norm import *
from jaxnet.ops.dense.binary import *
from jaxnet.ops.dense.combining import *
from jaxnet.ops.dense.conversions import *
from jaxnet.ops.dense.convolution import *
from jaxnet.ops.dense.cross_entropies import *
from jaxnet.ops.dense.distances import *
from jaxnet.ops.dense.encodings import *
from jaxnet.ops.dense.fillers import *
from jaxnet.ops.dense.images import *
from jaxnet.ops.dense.joining import *
from jaxnet.ops.dense.losses import *
from jaxnet.ops.dense.metrics import *
from jaxnet.ops.dense.named_gradients import *
from jaxnet.ops.dense.normalization import *
from jaxnet.ops.dense.pooling import *
from jaxnet.ops.dense.products import *
from jaxnet.ops.dense.random_fillers import *
from jaxnet.ops.dense.reductions import *
from jaxnet.ops.dense.scaling import *
from jaxnet.ops.dense.schedules import *
from jaxnet.ops.dense.selection import *
from jaxnet.ops.dense.shapes import *
from jaxnet.ops.dense.unary import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += batch_norm.__all__
__all__ += binary.__all__
__all__ += combining.__all__
__all__ += conversions.__all__
__all__ += convolution.__all__
__all__ += cross_entropies.__all__
__all__ += distances.__all__
__all__ += encodings.__all__
__all__ += fillers.__all__
__all__ += images.__all__
__all__ += joining.__all__
__all__ += losses.__all__
__all__ += metrics.__all__
__all__ += named_gradients.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += products.__all__
__all__ += random_fillers.__all__
__all__ += reductions.__all__
__all__ += scaling.__all__
__all__ += schedules.__all__
__all__ += selection.__all__
__all__ += shapes.__all__
__all__ += unary.__all__
