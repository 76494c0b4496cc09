"""Helpers that make parameters: dense layers, convolutions and normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers.brew.registry import helper
from jaxnet.layers.modeling.initializers import ExternalInitializer, Initializer, update_initializer
from jaxnet.layers.modeling.parameter_info import ParameterTags

Blob = str | core.BlobReference

WEIGHT, BIAS, COMPUTED = ParameterTags.WEIGHT, ParameterTags.BIAS, ParameterTags.COMPUTED_PARAM


def _param(model: Any, name: Blob, shape: Sequence[int], initializer: Any, tag: str | None) -> Any:
    chosen = initializer if model.init_params else ExternalInitializer()
    return model.create_param(name, list(shape), chosen, tag)


def _weight(model: Any, out: Blob, shape: Sequence[int], kind: Any, fill: Any) -> Any:
    return _param(
        model, out + "_w", shape, update_initializer(kind, fill, ("XavierFill", {})), WEIGHT
    )


def _bias(model: Any, out: Blob, size: int, kind: Any, fill: Any) -> Any:
    return _param(
        model, out + "_b", [size], update_initializer(kind, fill, ("ConstantFill", {})), BIAS
    )


def _constant(value: float) -> Initializer:
    return Initializer("ConstantFill", value=float(value))


@helper
def fc(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    weight_init: Any = None,
    bias_init: Any = None,
    WeightInitializer: Any = None,
    BiasInitializer: Any = None,
    enable_tensor_core: bool = False,
    float16_compute: bool = False,
    **kwargs: Any,
) -> Any:
    """`x @ w.T + b`, with the parameters `<blob_out>_w` and `<blob_out>_b`."""
    out = blob_out or model.net.NextName()
    w = _weight(model, out, [dim_out, dim_in], WeightInitializer, weight_init)
    b = _bias(model, out, dim_out, BiasInitializer, bias_init)
    return model.net.FC([blob_in, w, b], out, **kwargs)


def _window(kernel: int | Sequence[int]) -> tuple[list[int], dict[str, Any]]:
    """The kernel's sizes, and the arguments that state them."""
    if not isinstance(kernel, Sequence):
        return [kernel] * 2, {"kernel": kernel}
    sizes = list(kernel)
    return sizes, dict(zip(("kernel_h", "kernel_w"), sizes)) if len(sizes) == 2 else {
        "kernels": sizes
    }


def _filters(count: int, channels: int, window: list[int], order: str) -> list[int]:
    return [count, channels, *window] if order == "NCHW" else [count, *window, channels]


@helper
def conv(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Any = None,
    bias_init: Any = None,
    WeightInitializer: Any = None,
    BiasInitializer: Any = None,
    group: int = 1,
    transform_inputs: Any = None,
    use_cudnn: bool = False,
    order: str = "NCHW",
    no_bias: bool = False,
    **kwargs: Any,
) -> Any:
    """A convolution over as many axes as `kernel` has sizes; one number means a square."""
    if kwargs.get("engine") == ("" if use_cudnn else "CUDNN"):
        raise BuildError(f"conv cannot have use_cudnn={use_cudnn} and engine={kwargs['engine']!r}.")
    if dim_in % group or dim_out % group:
        raise BuildError(f"conv cannot part {dim_in} and {dim_out} channels into {group} groups.")
    out, (window, arguments) = blob_out or model.net.NextName(), _window(kernel)
    shape = _filters(dim_out, dim_in // group, window, order)
    operands = [blob_in, _weight(model, out, shape, WeightInitializer, weight_init)]
    if not no_bias:
        operands.append(_bias(model, out, dim_out, BiasInitializer, bias_init))
    if transform_inputs is not None:
        transform_inputs(model, out, operands)
    if use_cudnn:
        arguments["engine"] = "CUDNN"  # for a saved net that Caffe2 will run
    if group != 1:
        arguments["group"] = group
    return model.net.Conv(operands, out, order=order, **arguments | kwargs)


@helper
def conv_nd(model: Any, *args: Any, **kwargs: Any) -> Any:
    """As `conv`."""
    return conv(model, *args, **kwargs)


@helper
def group_conv(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Any = None,
    bias_init: Any = None,
    group: int = 1,
    **kwargs: Any,
) -> Any:
    """As `conv`, with `group` as the ninth argument."""
    shared = (model, blob_in, blob_out, dim_in, dim_out, kernel, weight_init, bias_init)
    return conv(*shared, group=group, **kwargs)


@helper
def conv_transpose(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Any = None,
    bias_init: Any = None,
    use_cudnn: bool = False,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    out, (window, arguments) = blob_out or model.net.NextName(), _window(kernel)
    w = _weight(model, out, _filters(dim_in, dim_out, window, order), None, weight_init)
    b = _bias(model, out, dim_out, None, bias_init)
    return model.net.ConvTranspose([blob_in, w, b], out, order=order, **arguments | kwargs)


@helper
def elementwise_linear(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim: int,
    weight_init: Any = None,
    bias_init: Any = None,
    **kwargs: Any,
) -> Any:
    """`x * w + b`, starting as the identity."""
    out = blob_out or model.net.NextName()
    w = _weight(model, out, [dim], None, weight_init or ("ConstantFill", {"value": 1.0}))
    b = _bias(model, out, dim, None, bias_init)
    return model.net.ElementwiseLinear([blob_in, w, b], out, **kwargs)


@helper
def prelu(
    model: Any,
    blob_in: Blob,
    blob_out: Blob,
    num_channels: int = 1,
    slope_init: Any = None,
    order: str = "NCHW",
) -> Any:
    fill = update_initializer(None, slope_init, ("ConstantFill", {"value": 0.25}))
    slope = _param(model, blob_out + "_slope", [num_channels], fill, None)
    return model.net.PRelu([blob_in, slope], blob_out, order=order)


def _affine(model: Any, out: Blob, size: int, scale: Any, bias: Any) -> list[Any]:
    return [
        _param(model, out + "_s", [size], scale, WEIGHT),
        _param(model, out + "_b", [size], bias, BIAS),
    ]


@helper
def spatial_bn(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    RunningMeanInitializer: Any = None,
    RunningVarianceInitializer: Any = None,
    order: str = "NCHW",
    is_test: bool = False,
    **kwargs: Any,
) -> Any:
    """Batch normalization. Its running mean and variance are computed parameters."""
    out = blob_out or model.net.NextName()
    scale, bias = ScaleInitializer or _constant(init_scale), BiasInitializer or _constant(init_bias)
    affine = _affine(model, out, dim_in, scale, bias)
    running = [
        _param(model, out + "_rm", [dim_in], RunningMeanInitializer or _constant(0), COMPUTED),
        _param(model, out + "_riv", [dim_in], RunningVarianceInitializer or _constant(1), COMPUTED),
    ]
    outputs = [out] if is_test else [out, *running, out + "_sm", out + "_siv"]
    results = model.net.SpatialBN(
        [blob_in, *affine, *running], outputs, order=order, is_test=int(is_test), **kwargs
    )
    return core.output_to_list(results)[0]


@helper
def spatial_gn(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Group normalization."""
    out = blob_out or model.net.NextName()
    fills = ScaleInitializer or _constant(init_scale), BiasInitializer or _constant(init_bias)
    operands = [blob_in, *_affine(model, out, dim_in, *fills)]
    return model.net.GroupNorm(operands, [out, out + "_mean", out + "_std"], order=order, **kwargs)[
        0
    ]


@helper
def instance_norm(
    model: Any,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    order: str = "NCHW",
    is_test: bool = False,
    **kwargs: Any,
) -> Any:
    out = blob_out or model.net.NextName()
    operands = [blob_in, *_affine(model, out, dim_in, _constant(1), _constant(0))]
    outputs = [out] if is_test else [out, out + "_sm", out + "_siv"]
    return core.output_to_list(model.net.InstanceNorm(operands, outputs, order=order, **kwargs))[0]


@helper
def layer_norm(
    model: Any,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> Any:
    """Returns the result, the means and the deviations. `dim_in` is the shape from `axis` on."""
    shape = dim_in if isinstance(dim_in, Sequence) else [dim_in]
    scale = _param(model, blob_out + "_scale", shape, _constant(initial_scale), WEIGHT)
    bias = _param(model, blob_out + "_bias", shape, _constant(initial_bias), BIAS)
    return model.net.LayerNorm(
        [blob_in, scale, bias],
        [blob_out, blob_out + "_mean", blob_out + "_std"],
        axis=axis,
        epsilon=epsilon,
        elementwise_affine=True,
    )
