"""The trainers. All but `settings` and `evaluation` need the `train` extra."""
