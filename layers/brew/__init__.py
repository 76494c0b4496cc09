"""Functions that add an operator to a `ModelHelper` together with its parameters.

hidden = brew.relu(model, brew.fc(model, "data", "fc1", dim_in=13, dim_out=64), "relu1")
"""

from jaxnet.layers.brew.plain import (
    accuracy,
    add_weight_decay,
    arg_min,
    average_pool,
    batch_mat_mul,
    concat,
    cond,
    db_input,
    depth_concat,
    dropout,
    iter,
    loop,
    lrn,
    mat_mul,
    max_pool,
    reduce_sum,
    relu,
    softmax,
    sub,
    sum,
    tanh,
    transpose,
)
from jaxnet.layers.brew.registry import HELPERS, Helper, Register, arg_scope, has_helper
from jaxnet.layers.brew.weighted import (
    conv,
    conv_nd,
    conv_transpose,
    elementwise_linear,
    fc,
    group_conv,
    instance_norm,
    layer_norm,
    prelu,
    spatial_bn,
    spatial_gn,
)

__all__ = [
    "Register",
    "accuracy",
    "add_weight_decay",
    "arg_min",
    "arg_scope",
    "average_pool",
    "batch_mat_mul",
    "concat",
    "cond",
    "conv",
    "conv_nd",
    "conv_transpose",
    "db_input",
    "depth_concat",
    "dropout",
    "elementwise_linear",
    "fc",
    "group_conv",
    "has_helper",
    "instance_norm",
    "iter",
    "layer_norm",
    "loop",
    "lrn",
    "mat_mul",
    "max_pool",
    "prelu",
    "reduce_sum",
    "relu",
    "softmax",
    "spatial_bn",
    "spatial_gn",
    "sub",
    "sum",
    "tanh",
    "transpose",
]


def __getattr__(name: str) -> Helper:
    if name not in HELPERS:
        raise AttributeError(f"brew has no helper '{name}'; brew.Register adds one")
    return HELPERS[name]
