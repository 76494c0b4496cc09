"""Settings for the whole suite, made before JAX starts."""

import os
import signal

import pytest

# The suite's time goes to compiling tiny programs, which these flags make four times quicker.
FAST_COMPILE = "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
FAST_COMPILE += " --xla_cpu_parallel_codegen_split_count=1"
os.environ["XLA_FLAGS"] = f"{FAST_COMPILE} {os.environ.get('XLA_FLAGS', '')}".strip()


@pytest.fixture(autouse=True, scope="session")
def hear_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def free_executables():
    """Each executable holds memory maps, and a process that runs out of them aborts."""
    yield
    import jax

    jax.clear_caches()


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the names of tests, and a file's bytes may hold the time of day."""
    return argname if isinstance(val, bytes) else None
