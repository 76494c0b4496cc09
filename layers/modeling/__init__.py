"""How parameters are described, initialized and shared, and modifiers that watch a net."""
