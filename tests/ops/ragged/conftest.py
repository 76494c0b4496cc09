import functools

import jax
import numpy as np
import pytest

from jaxnet import ops


def _exact(result):
    is_padded = lambda x: isinstance(x, ops.Padded)  # noqa: E731
    return jax.tree.map(
        lambda x: x.exact() if is_padded(x) else np.array(x), result, is_leaf=is_padded
    )


# Without `jit` each primitive is compiled alone, which takes several times as long.
@pytest.fixture(params=["jit", pytest.param("eager", marks=pytest.mark.slow)])
def run(request):
    """Calls an operator, raises what it refuses, and returns exact NumPy results."""

    def call(function, *inputs, **arguments):
        bound = functools.partial(function, **arguments)
        if request.param == "eager":
            return _exact(bound(*inputs))
        result, verdict = jax.jit(ops.checked(bound))(*inputs)
        ops.raise_if_failed(verdict)
        return _exact(result)

    return call
