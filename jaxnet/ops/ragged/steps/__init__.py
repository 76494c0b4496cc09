"""Optimizer steps, on whole parameters and on some rows of a table."""

from jaxnet.ops.ragged.steps import adagrad_steps, adam_steps, momentum_steps
from jaxnet.ops.ragged.steps.adagrad_steps import *
from jaxnet.ops.ragged.steps.adam_steps import *
from jaxnet.ops.ragged.steps.momentum_steps import *

__all__: list[str] = []
__all__ += adagrad_steps.__all__
__all__ += adam_steps.__all__
__all__ += momentum_steps.__all__
