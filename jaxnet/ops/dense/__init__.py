"""Operators on dense tensors."""

__all__: list[str] = []
