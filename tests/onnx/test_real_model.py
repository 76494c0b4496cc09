"""A sentence encoder as its publisher exported it. It is downloaded, which takes 90 MB."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from jaxnet.onnx import backend

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def path():
    hub = pytest.importorskip("huggingface_hub")
    return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def model(path):
    return backend.prepare(path)


def sentences(batch, length):
    rng = np.random.default_rng(batch * length)
    lengths = np.append(rng.integers(1, length + 1, batch - 1), length)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = rng.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 7), (3, 20), (8, 64), (2, 256)])
def test_agrees_with_onnxruntime(model, path, batch, length):
    inputs = sentences(batch, length)
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    got = model.run(inputs)["last_hidden_state"]
    print(f"batch {batch}, length {length}: largest difference {np.abs(got - expected).max():.1e}")
    np.testing.assert_allclose(got, expected, atol=1e-4, rtol=0, strict=True)


def test_a_gradient_step_lowers_the_loss_by_what_the_gradient_promises(model):
    inputs = sentences(2, 12)

    @jax.jit
    @jax.value_and_grad
    def distance(params, inputs):
        first, second = model.apply(params, inputs)["last_hidden_state"][:, 0]
        return jnp.mean((first - second) ** 2)

    before, gradients = distance(model.params, inputs)
    squared_norm = sum(float(jnp.sum(g**2)) for g in gradients.values())
    promised = 0.02 * float(before)
    stepped = jax.tree.map(lambda p, g: p - promised / squared_norm * g, model.params, gradients)
    after, _ = distance(stepped, inputs)
    print(f"loss {before:.5f}, and after a step {after:.5f}")
    assert sum(p.size for p in model.params.values()) > 22_000_000
    assert float(before - after) == pytest.approx(promised, rel=0.2)
