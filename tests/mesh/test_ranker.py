import functools
import json
import signal
from unittest import mock

import numpy as np
import optax
import pytest

from jaxnet import click_log, load, train
from jaxnet.errors import DataError
from jaxnet.runtime.programs import Programs

pytestmark = pytest.mark.usefixtures("on_eight_devices")

LOG = click_log(1500, users=30, items=40).select(["user", "item", "history", "price", "clicked"])
SMALL = {"embedding_dim": 4, "hidden": [8], "batch_size": 128, "epochs": 3, "progress": False}


def run(rows=LOG, **options):
    return train(rows, "clicked", **{"model": "mlp", **SMALL, **options})


unbroken = functools.cache(run)


def stop_at(last_step, **options):
    """Or a few steps later on one device, which takes several in a call."""
    real, taken = Programs.steps, []

    def step(programs, state, batches, size):
        if len(taken) < last_step <= len(taken) + len(batches):
            signal.raise_signal(signal.SIGTERM)
        taken.extend(batches)
        return real(programs, state, batches, size)

    with mock.patch.object(Programs, "steps", step), pytest.raises(SystemExit):
        run(**options)


def assert_same(found, expected):
    assert found.history.best_epoch == expected.history.best_epoch
    np.testing.assert_allclose(found.history["log_loss"], expected.history["log_loss"], atol=1e-5)
    assert found.params.keys() == expected.params.keys()
    for name, array in expected.params.items():
        np.testing.assert_allclose(found.params[name], array, rtol=0, atol=1e-5, err_msg=name)


def test_a_checkpoint_from_four_devices_resumes_on_two(tmp_path):
    out, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    stop_at(18, out=out, mesh=4, shard="all")
    files = json.loads((checkpoint / "manifest.json").read_text())["files"]
    for name in ("parameters", "optimizer", "state", "average"):
        assert {f"{name}-{at}-of-4.safetensors" for at in range(4)} <= files.keys()
    assert len(load(checkpoint).history.epochs) == 1

    resumed = run(out=out, mesh=2, shard="all", resume=True)
    assert_same(resumed, unbroken())
    assert_same(load(out), unbroken())
    np.testing.assert_allclose(load(out).predict(LOG), unbroken().predict(LOG), atol=1e-5)

    (shard,) = out.glob("parameters-1-of-2.*")
    shard.unlink()
    with pytest.raises(DataError, match=f"{shard.name} is missing"):
        load(out)


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(None, 3), (3, None)])
def test_checkpoints_move_between_a_mesh_and_one_device(before, after, tmp_path):
    options = {"out": tmp_path / "model", "dense_optimizer": optax.adam(0.01)}
    stop_at(18, mesh=before, shard=before and "all", **options)
    resumed = run(mesh=after, shard=after and "all", resume=True, **options)
    assert_same(resumed, run(dense_optimizer=optax.adam(0.01)))


@pytest.mark.slow
def test_tables_grow_shard_by_shard(tmp_path):
    run(out=tmp_path / "old", mesh=2, shard="all")
    more = click_log(900, seed=1, users=45, items=50)
    grown = run(more, init_from=tmp_path / "old", mesh=4, shard="all")
    assert len(grown.embeddings("user")) > len(unbroken().embeddings("user"))
    assert_same(grown, run(more, init_from=tmp_path / "old"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shard", "options"),
    [
        ("all", {"model": "din"}),
        ("all", {"model": "deepfm", "dropout": 0.2}),
        ("none", {"model": "dlrm", "pairwise": 0.5, "group": "user"}),
    ],
)
def test_other_families_learn_the_same_on_a_mesh(shard, options):
    assert_same(run(mesh=4, shard=shard, **options), run(**options))
