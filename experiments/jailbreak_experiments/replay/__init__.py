"""Watching a recorded game: a page to step through, and a GIF."""
