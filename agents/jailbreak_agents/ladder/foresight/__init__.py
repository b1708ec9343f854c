"""`champion-v2`: it searches its own turn, and foresees the tunnel of its next."""
