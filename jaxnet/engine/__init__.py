"""The compiler: binds a net's operators, traces them into XLA programs and runs those."""

from jaxnet.engine.arguments import arguments_of
from jaxnet.engine.calling import NeedsHost, NeedsValue, Obstacle
from jaxnet.engine.compiling import compilations, jit, jit_step
from jaxnet.engine.host import KEEP, HostContext, host_operator
from jaxnet.engine.inference import infer
from jaxnet.engine.runner import Runner
from jaxnet.engine.seeds import set_seed
from jaxnet.engine.steps import definition, operator_names
from jaxnet.engine.store import Store
from jaxnet.engine.values import to_host

__all__ = [
    "KEEP",
    "HostContext",
    "NeedsHost",
    "NeedsValue",
    "Obstacle",
    "Runner",
    "Store",
    "arguments_of",
    "compilations",
    "definition",
    "host_operator",
    "infer",
    "jit",
    "jit_step",
    "operator_names",
    "set_seed",
    "to_host",
]
