import functools

import jax
import numpy as np
import pytest


@pytest.fixture(params=["with_jit", "without_jit"])
def check(request):
    """`check(function, inputs, expected, **arguments)` compares the first outputs with NumPy's."""

    def compare(function, inputs, expected, **arguments):
        bound = functools.partial(function, **arguments)
        results = (jax.jit(bound) if request.param == "with_jit" else bound)(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        expected = expected if isinstance(expected, tuple) else (expected,)
        assert len(results) >= len(expected)
        for result, wanted in zip(results, map(np.asarray, expected)):
            assert result.shape == wanted.shape
            assert result.dtype == jax.dtypes.canonicalize_dtype(wanted.dtype)
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)

    return compare
