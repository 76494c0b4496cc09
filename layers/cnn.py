"""`CNNModelHelper`: the older way to reach `brew`'s helpers, as methods."""

from __future__ import annotations

from typing import Any

from jaxnet import core
from jaxnet.errors import BuildError
from jaxnet.layers import brew
from jaxnet.layers.model_helper import ModelHelper
from jaxnet.layers.modeling.initializers import Fill
from jaxnet.proto import caffe2_pb2

__all__ = ["CNNModelHelper"]


class CNNModelHelper(ModelHelper):
    """A `ModelHelper` on which `model.FC(x, "y", 3, 4)` is `brew.fc(model, x, "y", 3, 4)`."""

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise BuildError("The order of a model must be NCHW or NHWC.", got=repr(order))
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search, self.ws_nbytes_limit = (
            cudnn_exhaustive_search,
            ws_nbytes_limit,
        )
        scope = {"order": order, "use_cudnn": use_cudnn}
        super().__init__(name or "CNN", init_params, True, skip_sparse_optim, param_model, scope)

    Accuracy = brew.accuracy
    AveragePool = brew.average_pool
    Concat = brew.concat
    Conv = brew.conv
    ConvNd = brew.conv_nd
    ConvTranspose = brew.conv_transpose
    DepthConcat = brew.depth_concat
    Dropout = brew.dropout
    FC = brew.fc
    GroupConv = brew.group_conv
    InstanceNorm = brew.instance_norm
    Iter = brew.iter
    LRN = brew.lrn
    MaxPool = brew.max_pool
    PRelu = brew.prelu
    Relu = brew.relu
    Softmax = brew.softmax
    SpatialBN = brew.spatial_bn
    SpatialGN = brew.spatial_gn
    Sum = brew.sum
    Transpose = brew.transpose
    AddWeightDecay = brew.add_weight_decay

    XavierInit: Fill = ("XavierFill", {})
    MSRAInit: Fill = ("MSRAFill", {})
    ZeroInit: Fill = ("ConstantFill", {})

    def ConstantInit(self, value: float) -> Fill:
        return "ConstantFill", {"value": value}

    @property
    def CPU(self) -> Any:
        return core.DeviceOption(caffe2_pb2.CPU)

    @property
    def GPU(self) -> Any:
        return core.DeviceOption(caffe2_pb2.CUDA, 0)
