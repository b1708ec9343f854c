"""The table as HTML, which fits a box of any width with its text at full size."""

import functools
from collections.abc import Sequence
from html import escape
from pathlib import Path

from jailbreak_env.pictures.scene import TONES, Card, Pile, Scene, plural, seat_labels, sentence

# Styles are shared by all open notebooks, so these rules hold only beside their own element.
_TRUSTED = """<style>
style + div.jailbreak-trusted {display:block!important}
style ~ pre.jailbreak-untrusted {display:none!important}
</style>"""


@functools.cache
def style() -> str:
    """The CSS that a table needs."""
    tones = (
        f".jailbreak-table .{name} {{background: {paper}; color: {ink}}}\n"
        for name, (paper, ink) in TONES.items()
    )
    return Path(__file__).with_name("table.css").read_text("utf-8") + "".join(tones)


def table(scene: Scene, names: Sequence[str]) -> str:
    return f'<div class="jailbreak-table">{"".join(rows(scene, names))}</div>'


def rows(scene: Scene, names: Sequence[str]) -> list[str]:
    """A table's parts, one element each. A move changes few, so a replay stores each only once."""
    piles = (
        f'<div style="flex-grow:{pile.room}"><span>{text(pile.label)}</span>{_pile(pile)}</div>'
        for pile in scene.middle
    )
    parts = [
        f'<div class="head"><span>{text(scene.stage)}</span><b>{text(scene.status)}</b></div>',
        f'<div class="middle">{"".join(piles)}</div>',
    ]
    for number, label in enumerate(seat_labels(len(scene.seats), names, 18)):
        seat = scene.seats[number]
        parts.append(
            f'<div class="seat{" to-move" if number == scene.to_move else ""}">'
            f'<div class="who"><b>{text(label)}</b>'
            f"<span>{plural(seat.score, 'point')} · {text(seat.note)}</span></div>"
            f'<div class="piles">{"".join(map(_pile, seat.piles))}</div></div>'
        )
    return parts


def text(words: str) -> str:
    """A sentence, safe from HTML and from MathJax, which typesets what lies between dollars."""
    return escape(sentence(words)).replace("$", "<span>$</span>")


def with_fallback(html: str, plain: str) -> str:
    """HTML that gives way to plain text in a notebook that its reader has yet to trust.

    Such a notebook drops styles, frames and SVG's tags, but would keep the words inside them.
    """
    return (
        f'<div>{_TRUSTED}<div class="jailbreak-trusted" style="display:none">{html}</div>'
        f'<pre class="jailbreak-untrusted">{escape(plain)}</pre></div>'
    )


def _pile(pile: Pile) -> str:
    cards = pile.cards
    if pile.stacked and cards:
        cards = (cards[0]._replace(face=f"x{len(cards)}"),)  # a bare number would pass for a face
    return f'<div class="pile" style="flex-grow:{pile.room}">{"".join(map(_card, cards))}</div>'


def _card(card: Card) -> str:
    mark = f"<small>{card.mark}</small>" if card.mark else ""
    return f'<i class="{" ".join([card.tone, *card.highlights])}">{card.face}{mark}</i>'
