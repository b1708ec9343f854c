"""Plumbing that knows no game: errors, files, outputs, progress and signals."""
