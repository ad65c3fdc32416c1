"""Random numbers inside kernels. The state is one integer, so a tile's stream depends only on its seed."""

import numpy as np

from topicdice.backends.cpu.kernels.compiler import compile_inline


@compile_inline
def draw_uniform(state: np.uint64) -> tuple[np.uint64, np.float32]:
    """Step Knuth's 64-bit linear congruential generator; its top 23 bits give a number strictly inside (0, 1)."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, (np.float32(np.int32(state >> np.uint64(41))) + np.float32(0.5)) * np.float32(2.0**-23)


@compile_inline
def seed_stream(seed: np.uint64, position: int) -> np.uint64:
    """Return the initial state of an independent stream for `position`, by the SplitMix64 hash."""
    state = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
