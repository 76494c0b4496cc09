"""Train and serve ranking models with ragged id-list features, on JAX."""

__version__ = "0.1.0"
