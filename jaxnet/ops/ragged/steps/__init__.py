"""Optimizer steps, on whole parameters and on some rows of a table."""

from jaxnet.ops.ragged.steps import (
    adagrad_steps,
    adam_steps,
    adaptive_steps,
    constraints,
    ftrl_steps,
    momentum_steps,
    tuning,
)
from jaxnet.ops.ragged.steps.adagrad_steps import *
from jaxnet.ops.ragged.steps.adam_steps import *
from jaxnet.ops.ragged.steps.adaptive_steps import *
from jaxnet.ops.ragged.steps.constraints import *
from jaxnet.ops.ragged.steps.ftrl_steps import *
from jaxnet.ops.ragged.steps.momentum_steps import *
from jaxnet.ops.ragged.steps.tuning import *

__all__: list[str] = []
__all__ += adagrad_steps.__all__
__all__ += adam_steps.__all__
__all__ += adaptive_steps.__all__
__all__ += constraints.__all__
__all__ += ftrl_steps.__all__
__all__ += momentum_steps.__all__
__all__ += tuning.__all__
