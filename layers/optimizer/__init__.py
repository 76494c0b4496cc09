"""Optimizers add operators to a net, so that the update is part of the compiled step."""

from jaxnet.layers.optimizer.adaptive import (
    AdagradOptimizer,
    AdamOptimizer,
    DecayAdagradOptimizer,
    WngradOptimizer,
)
from jaxnet.layers.optimizer.base import (
    AuxOptimizerParams,
    Optimizer,
    reset_optimizer_instance_count,
)
from jaxnet.layers.optimizer.base import _optimizer_instance_count as _optimizer_instance_count
from jaxnet.layers.optimizer.builders import _get_param_to_device as _get_param_to_device
from jaxnet.layers.optimizer.builders import (
    add_weight_decay,
    build_adadelta,
    build_adagrad,
    build_adam,
    build_decay_adagrad,
    build_fp16_sgd,
    build_ftrl,
    build_gftrl,
    build_multi_precision_sgd,
    build_rms_prop,
    build_sgd,
    build_storm,
    build_wngrad,
    build_yellowfin,
    get_lr_injection,
    get_param_device,
    set_lr_injection,
)
from jaxnet.layers.optimizer.others import (
    AdadeltaOptimizer,
    FtrlOptimizer,
    GFtrlOptimizer,
    RmsPropOptimizer,
    StormOptimizer,
)
from jaxnet.layers.optimizer.sgd import (
    FP16SgdOptimizer,
    MultiPrecisionSgdOptimizer,
    SgdOptimizer,
    WeightDecayBuilder,
    YellowFinOptimizer,
)

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AuxOptimizerParams",
    "DecayAdagradOptimizer",
    "FP16SgdOptimizer",
    "FtrlOptimizer",
    "GFtrlOptimizer",
    "MultiPrecisionSgdOptimizer",
    "Optimizer",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "StormOptimizer",
    "WeightDecayBuilder",
    "WngradOptimizer",
    "YellowFinOptimizer",
    "add_weight_decay",
    "build_adadelta",
    "build_adagrad",
    "build_adam",
    "build_decay_adagrad",
    "build_fp16_sgd",
    "build_ftrl",
    "build_gftrl",
    "build_multi_precision_sgd",
    "build_rms_prop",
    "build_sgd",
    "build_storm",
    "build_wngrad",
    "build_yellowfin",
    "get_lr_injection",
    "get_param_device",
    "reset_optimizer_instance_count",
    "set_lr_injection",
]
