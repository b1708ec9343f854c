"""The Numba toolkit that the games and the engine are compiled with."""
