"""The table of helpers, and the default arguments that scopes give them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from jaxnet.errors import BuildError
from jaxnet.layers.scoped import Scoped

F = TypeVar("F", bound=Callable[..., Any])
Helper = Callable[..., Any]

HELPERS: dict[str, Helper] = {}
_defaults = Scoped("helper arguments")

# A model's scope may hold these for any helper, and they cannot change a result.
_HINTS = ("use_cudnn", "cudnn_exhaustive_search", "ws_nbytes_limit")


def helper(function: F) -> F:
    """Registers `function(model, ...)`, and returns it wrapped to take the scopes' defaults."""
    name, signature = function.__name__, inspect.signature(function)
    parameters = signature.parameters
    is_ours = function.__module__.startswith("jaxnet.")
    takes_any = not is_ours and any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        general = getattr(model, "arg_scope", {}).items()
        defaults = {key: value for key, value in general if takes_any or key in parameters}
        defaults.update(_defaults.get().get(name, {}))
        for key in signature.bind_partial(*args).arguments:
            defaults.pop(key, None)
        arguments = defaults | kwargs
        for key in _HINTS:
            if is_ours and key not in parameters:
                arguments.pop(key, None)
        return function(*args, **arguments)

    HELPERS[name] = call
    return cast(F, call)


def Register(function: Helper) -> None:
    """Makes a function of your own available as `brew.<its name>`, with `arg_scope`."""
    if has_helper(function):
        raise AttributeError(f"brew already has a helper '{function.__name__}'")
    helper(function)


def has_helper(function: Helper | str) -> bool:
    return getattr(function, "__name__", function) in HELPERS


def arg_scope(
    single_helper_or_list: Helper | Iterable[Helper], **kwargs: Any
) -> AbstractContextManager[None]:
    """Within the block, the helpers take these arguments by default."""
    given = single_helper_or_list
    helpers = [given] if callable(given) else list(given)
    if not all(map(callable, helpers)):
        raise BuildError("arg_scope takes a helper or a list of helpers.", got=repr(given))
    names = [function.__name__ for function in helpers]
    return _defaults.extended({name: {**_defaults.get().get(name, {}), **kwargs} for name in names})
