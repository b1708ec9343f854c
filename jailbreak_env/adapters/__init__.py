"""The standard APIs, each written once for every game."""
