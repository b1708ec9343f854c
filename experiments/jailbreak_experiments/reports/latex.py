"""Any text as LaTeX that pdflatex compiles with no package."""

import unicodedata

SIGNS = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{MINUS SIGN}": "$-$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "±": r"$\pm$",
    "→": r"$\to$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
# The alphabet in Unicode's order, which has the final sigma before the other.
GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
# TeX has commands only for the capitals that look like no Latin letter.
GREEK_CAPITALS = (
    "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
)
ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}


def _alphabet(first: str, names: str) -> dict[str, str]:
    return {
        chr(code): f"$\\{name}$" if len(name) > 1 else name
        for code, name in enumerate(names.split(), ord(first))
    }


COMMANDS = (
    SIGNS
    | _alphabet("\N{GREEK SMALL LETTER ALPHA}", GREEK_NAMES)
    | _alphabet("\N{GREEK CAPITAL LETTER ALPHA}", GREEK_CAPITALS)
)


def escape(text: str) -> str:
    """A letter that TeX's own fonts lack is spelled out by its number, as in (U+4E2D)."""
    return "".join(map(_letter, unicodedata.normalize("NFKC", text)))


def _letter(letter: str) -> str:
    if letter in COMMANDS:
        return COMMANDS[letter]
    if letter.isascii():
        return letter
    parts = unicodedata.normalize("NFD", letter)
    base = parts[0]
    accent = ACCENTS.get(parts[1:])
    if accent and base.isascii() and base.isalpha():
        return f"\\{accent}{{{base}}}"
    return f"(U+{ord(letter):04X})"
