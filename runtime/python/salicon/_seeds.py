"""Lets a model that is compiled again go on with its random numbers."""

# What each run adds to the state of the random operators (frontend/node/random_keys.cpp).
_INCREMENT = 0x9E3779B97F4A7C15


def seed_after(runs: int) -> int:
    """The seed that continues where so many runs from a seed of 0 have left off."""
    return runs * _INCREMENT % 2**64
