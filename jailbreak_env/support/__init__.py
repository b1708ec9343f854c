"""Plumbing that knows no game: errors, checks on arguments, and files."""
