import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "pipelines.md"


def test_the_examples_of_the_manual_hold():
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(examples) == 5
    exec(compile("\n".join(examples), PAGE.name, "exec"), {})
