"""The examples in the guide to ragged data do what it shows."""

import doctest
from pathlib import Path

from jaxnet.ops.registry import OPERATORS

GUIDE = Path(__file__).parents[3] / "docs" / "ragged.md"


def test_the_examples_run():
    text = GUIDE.read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {"__name__": "guide"}, GUIDE.name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    try:
        failed, attempted = doctest.DocTestRunner(optionflags=flags).run(examples)
    finally:
        OPERATORS.pop("LengthsSpread", None)
    assert attempted > 20
    assert not failed
