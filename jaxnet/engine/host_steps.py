"""Runs the operators that a compiled program cannot."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnet.engine.host import HOST_OPERATORS, KEEP, HostContext
from jaxnet.engine.run_state import RunState
from jaxnet.engine.steps import HostStep, Step, bind_on_host
from jaxnet.engine.store import Store
from jaxnet.engine.values import host_kinds, is_numeric, is_text, share, to_host
from jaxnet.errors import JaxnetError, OperatorError

_CODE = np.dtype(np.uint32)


def _function_for(step: HostStep, store: Store, state: RunState) -> Callable[..., Any]:
    host, keywords = step.definition, dict(step.arguments)
    if "context" in host.signature.keywords:
        memory = state.hosts.setdefault(step.site.position, {})
        keywords["context"] = HostContext(store, step.op, memory)
    if "num_outputs" in host.signature.keywords:
        keywords["num_outputs"] = len(step.outputs)
    return functools.partial(host.function, **keywords)


def host_action(step: HostStep, store: Store, state: RunState) -> Callable[[], None]:
    """What runs the step on that store. A pipeline calls it for each batch, so it does little."""
    function, is_raw = _function_for(step, store, state), step.definition.raw
    names, outputs, keeps, lock = step.inputs, step.outputs, step.keeps, store.lock
    are_plain, are_in_place = host_kinds.issuperset, set(outputs) <= set(names)

    def read_around_gaps(names: Sequence[str]) -> list[Any]:
        return [store.read([name])[0] if name else None for name in names]

    read = read_around_gaps if "" in names else store.read

    def run() -> None:
        try:
            for blob, hidden in keeps:
                store.put(hidden, store.get(blob))
            with lock:
                inputs = read(names)
                if not is_raw:
                    inputs = list(map(to_host, inputs))
                elif not are_plain(map(type, inputs)):
                    share(*inputs)
            results = function(*inputs)
            if results is None and are_in_place:
                return
            if type(results) is not tuple:
                results = (KEEP,) * len(outputs) if results is None else (results,)
            if len(outputs) > len(results):
                raise OperatorError(f"it has {len(results)} outputs", got=f"{len(outputs)} names")
        except JaxnetError as error:
            if error.op_position is None:  # or else it is from a net inside this operator
                step.site.locate(error, state.net)
            raise
        except Exception as error:
            error.add_note(f"in {step.op.type}, {step.site.where(state.net)}")
            raise
        if are_plain(map(type, results)):
            return store.write(zip(outputs, results))
        written = []
        for name, value in zip(outputs, results):
            if type(value) is np.ndarray:
                written.append((name, value))
            elif value is KEEP:
                store.create(name)
            else:
                share(value)
                written.append(
                    (name, np.asarray(value) if isinstance(value, np.generic) else value)
                )
        store.write(written)

    return run


def run_on_objects(
    step: Step, store: Store, state: RunState, run_numeric: Callable[[Store, RunState], None]
) -> None:
    """Runs a numeric operator that has been given strings or other objects."""
    if type(step) is Step and step.op.type in HOST_OPERATORS:
        return host_action(bind_on_host(step.op, step.site.position), store, state)()
    names = [name for name in step.inputs if name]
    blobs = dict(zip(names, store.read(names)))
    for name, value in blobs.items():
        if not (is_numeric(value) or (is_text(value) and step.definition.strings)):
            kind = "strings" if is_text(value) else f"a {type(value).__name__}"
            error = OperatorError("it takes numeric tensors", got=f"'{name}' holds {kind}")
            raise step.site.locate(error, state.net)
    codes: dict[bytes, int] = {b"": 0}
    scratch = Store()
    for name, value in blobs.items():
        if is_text(value):
            coded = [codes.setdefault(item, len(codes)) for item in value.flat]
            value = np.array(coded, _CODE).reshape(value.shape)
        scratch.put(name, value)
    run_numeric(scratch, state)
    words = np.array(list(codes), object)
    for name in filter(None, step.outputs):
        value = scratch.get(name)
        if getattr(value, "dtype", None) == _CODE:
            value = np.asarray(words[to_host(value)], object)
        store.put(name, value)
