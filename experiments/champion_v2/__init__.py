"""How `champion-v2` was trained."""
