"""Operators on dense tensors, a file for each family."""

from jaxnet.ops.dense import (
    activations,
    binary,
    combining,
    conversions,
    fillers,
    joining,
    losses,
    products,
    random_fillers,
    reductions,
    schedules,
    shapes,
    unary,
)
from jaxnet.ops.dense.activations import *
from jaxnet.ops.dense.binary import *
from jaxnet.ops.dense.combining import *
from jaxnet.ops.dense.conversions import *
from jaxnet.ops.dense.fillers import *
from jaxnet.ops.dense.joining import *
from jaxnet.ops.dense.losses import *
from jaxnet.ops.dense.products import *
from jaxnet.ops.dense.random_fillers import *
from jaxnet.ops.dense.reductions import *
from jaxnet.ops.dense.schedules import *
from jaxnet.ops.dense.shapes import *
from jaxnet.ops.dense.unary import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += binary.__all__
__all__ += combining.__all__
__all__ += conversions.__all__
__all__ += fillers.__all__
__all__ += joining.__all__
__all__ += losses.__all__
__all__ += products.__all__
__all__ += random_fillers.__all__
__all__ += reductions.__all__
__all__ += schedules.__all__
__all__ += shapes.__all__
__all__ += unary.__all__
