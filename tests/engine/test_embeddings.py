import jax
import numpy as np
import pytest

from jaxnet.embeddings import EmbeddingCollection, Table
from jaxnet.errors import DataError

TABLES = {"tags": Table(5, 3, "mean"), "item": Table(4, 2)}
FEATURES = {"tags": [[0, 2, 2], [], [4]], "item": np.array([1, 1, 3])}


@pytest.mark.parametrize("jit", [jax.jit, lambda function: function])
def test_a_sparse_step_equals_a_dense_one(jit):
    collection = EmbeddingCollection(TABLES, "sgd")
    state, batch = collection.init(jax.random.key(0)), collection.batch(FEATURES)

    def step(state, batch):
        pooled = collection.lookup(state, batch)
        gradients = jax.grad(lambda x: (x["tags"] ** 2).sum() / 2 + x["item"].sum())(pooled)
        return pooled, collection.update(state, batch, gradients, 0.5)

    pooled, new = jit(step)(state, batch)
    tags, item = (np.array(state.tables[name]) for name in TABLES)
    means = np.array([tags[[0, 2, 2]].mean(0), np.zeros(3), tags[4]])
    np.testing.assert_allclose(pooled["tags"], means, atol=1e-6)
    tags[[0, 2, 4]] -= 0.5 * np.array([means[0] / 3, 2 * means[0] / 3, means[2]])
    item[[1, 3]] -= [[1], [0.5]]
    np.testing.assert_allclose(new.tables["tags"], tags, atol=1e-6)
    np.testing.assert_allclose(new.tables["item"], item, atol=1e-6)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (np.array([0, 2**32 + 1, 0]), r"'item'\[1\] is 4294967297, outside \[0, 4\)"),
        (([1, 1, 1], [0, 0]), "add up to 3, and 2 ids"),
        ([0.5, 1, 2], "must be integers"),
        ([0, 1], "'tags' 3, 'item' 2"),
    ],
)
def test_bad_features_are_refused(item, message):
    with pytest.raises(DataError, match=message):
        EmbeddingCollection(TABLES).batch(FEATURES | {"item": item})
