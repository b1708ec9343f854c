"""Networks: what they read, how they play, and their checkpoints."""
