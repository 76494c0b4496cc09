"""Tables whose rows are stored as 8-, 4- or 2-bit codes."""

from jaxnet.ops.ragged.quantized import conversions, pooling
from jaxnet.ops.ragged.quantized.conversions import *
from jaxnet.ops.ragged.quantized.pooling import *

__all__: list[str] = []
__all__ += conversions.__all__
__all__ += pooling.__all__
