"""Operators on ragged and sparse data."""

__all__: list[str] = []
