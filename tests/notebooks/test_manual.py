"""The examples of docs/own-loop.md and docs/notebooks.md run, in order, as one program each."""

import re
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    names = {"__name__": "manual"}
    exec(
        compile("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), page, "exec"), names
    )
    return names


def test_own_loop():
    names = run("own-loop.md")
    np.testing.assert_allclose(names["gradients"]["table"][:, 0], [0.5, 1, 0.5])
    assert names["outputs"]["loss"] < 0.01
    assert names["state"].optimizer_state[0].count == 16
    scores = names["scores"]
    assert scores.shape == (3, 5, 1)
    assert not np.allclose(scores[0], scores[1])
    np.testing.assert_allclose(names["model"].score(names["log"][:5]), scores[0, :, 0], atol=1e-6)
    assert names["loss"] < 0.1


def test_notebooks():
    assert len(run("notebooks.md")["model"].history.epochs) == 3
