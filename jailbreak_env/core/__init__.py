"""What every game shares: compilation, randomness, the game interface and batched play."""
