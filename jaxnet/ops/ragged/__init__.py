"""Operators on ragged and sparse data."""

from jaxnet.ops.ragged import gathers, lengths, list_reducers, scatters, sharding, steps
from jaxnet.ops.ragged.gathers import *
from jaxnet.ops.ragged.lengths import *
from jaxnet.ops.ragged.list_reducers import *
from jaxnet.ops.ragged.scatters import *
from jaxnet.ops.ragged.sharding import *
from jaxnet.ops.ragged.steps import *

__all__: list[str] = []
__all__ += gathers.__all__
__all__ += lengths.__all__
__all__ += list_reducers.__all__
__all__ += scatters.__all__
__all__ += sharding.__all__
__all__ += steps.__all__
