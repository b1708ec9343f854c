"""`champion-v2`: a search of the mover's own turn, whose leaves a network values.

Start at `turn.py`. The weights depend on every number in this folder, and its moves on the order
of every sum.
"""
