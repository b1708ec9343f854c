"""The frozen policies of 1 A.M. Jailbreak. Other code only looks them up, in `names.py`."""
