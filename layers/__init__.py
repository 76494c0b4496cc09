"""Model helpers, layers, optimizers and ranking models."""
