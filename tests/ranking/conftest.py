import pytest

from jaxnet.layers.ranking import click_log, train


@pytest.fixture(scope="session")
def log():
    return click_log(3000, users=30, items=40)


@pytest.fixture(scope="session")
def small():
    """Options for a model that trains in a moment."""
    return {"embedding_dim": 4, "hidden": [8], "batch_size": 128, "progress": False}


@pytest.fixture(scope="session")
def trained(log, small):
    """Trained on all but the first 500 rows. Tests must not change it."""
    return train(log[500:], "clicked", epochs=4, **small)
