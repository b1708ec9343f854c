"""Users' text, made safe for a terminal."""


def printable(text: str) -> str:
    """Escape control characters, which could move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
