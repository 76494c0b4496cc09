"""The examples of docs/layers.md run, in order, as one program."""

import re
import unittest
from pathlib import Path


def test_examples(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "layers.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(compile(example, "layers.md", "exec"), names)
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(names["GateTest"]).run(result)
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])
    assert names["outputs"]["loss"] < names["first_loss"] / 2
    assert names["served_logits"].shape == (4, 1)
