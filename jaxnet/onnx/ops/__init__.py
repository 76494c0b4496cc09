"""ONNX's operators, registered as `onnx::Name`, or `domain::Name` outside the default domain."""

from jaxnet.onnx.ops import (  # noqa: F401
    casts,
    control,
    convolutions,
    elementwise,
    indexing,
    linear,
    ml,
    normalization,
    pools,
    randomness,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    sequences,
    shapes,
    signals,
    strings,
)
