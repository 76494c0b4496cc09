"""`jaxnet run`: runs a script that was written for Caffe2, as `python` would."""

from __future__ import annotations

import argparse
import collections
import collections.abc
import os
import runpy
import sys
from types import TracebackType
from typing import Any

from jaxnet import compat
from jaxnet.errors import DataError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a script that was written for Caffe2",
        description="Run a script or module with `import caffe2` served by jaxnet.",
        usage="jaxnet run [-m] SCRIPT [its arguments ...]",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=run, usage_error=parser.error)


def _restore_removed_names() -> None:
    """Scripts of Caffe2's time use aliases that NumPy and Python have dropped since."""
    import numpy as np

    aliases = {"float": float, "int": int, "object": object, "str": str, "complex": complex}
    renamed = {"float_": np.float64, "string_": np.bytes_, "unicode_": np.str_, "product": np.prod}
    others = {"Inf": np.inf, "NaN": np.nan, "asscalar": lambda array: array.item()}
    for name, value in {**aliases, **renamed, **others}.items():
        vars(np).setdefault(name, value)
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, getattr(collections.abc, name))


def _from_the_script(trace: TracebackType | None) -> TracebackType | None:
    while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, runpy.__name__):
        trace = trace.tb_next
    return trace


def run(arguments: argparse.Namespace) -> int:
    if not arguments.words:
        arguments.usage_error("name a script")
    target = arguments.words[0]
    if not arguments.is_module and not os.path.exists(target):
        raise DataError(f"there is no script {target}", fix="to run a module, put -m before it")
    compat.install()
    _restore_removed_names()
    sys.argv = list(arguments.words)
    try:
        if arguments.is_module:
            sys.path.insert(0, os.getcwd())
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            if os.path.isfile(target):
                sys.path.insert(0, os.path.dirname(os.path.realpath(target)))
            runpy.run_path(target, run_name="__main__")
    except Exception as error:  # the script's, so it is reported as Python reports it
        trace = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0
