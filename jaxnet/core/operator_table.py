"""Which operator types exist."""

from __future__ import annotations

from jaxnet.ops.signature import nearest

try:
    from jaxnet import engine
except ImportError:
    engine = None

__all__ = ["IsOperator", "IsOperatorWithEngine", "RegisteredOperators"]


def RegisteredOperators() -> list[str]:
    return sorted(engine.operator_names())


def IsOperator(op_type: str) -> bool:
    return op_type[:1].isupper() if engine is None else op_type in engine.operator_names()


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """XLA picks the kernels, so only the default engine exists. Operators ignore any other."""
    return engine in ("", "DEFAULT") and IsOperator(op_type)


def require_attribute(owner: str, op_type: str) -> None:
    """Raises AttributeError, with the nearest names, unless `op_type` is an operator."""
    if not op_type[:1].isupper():
        raise AttributeError(f"'{owner}' object has no attribute '{op_type}'")
    if not IsOperator(op_type):
        hint = nearest(op_type, RegisteredOperators())
        raise AttributeError(f"{op_type} is not a registered operator{hint and '; '}{hint}")
