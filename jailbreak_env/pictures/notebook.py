"""HTML for a notebook's output."""

from html import escape

# Styles are shared by all open notebooks, so these rules hold only beside their own element.
_TRUSTED = """<style>
style + div.jailbreak-trusted {display:block!important}
style ~ pre.jailbreak-untrusted {display:none!important}
</style>"""
_WIDTHS = """<style>
@media (width < 720px) {.jailbreak-wide {display:none}}
@media (width >= 720px) {.jailbreak-narrow {display:none}}
</style>"""


def with_fallback(html: str, text: str) -> str:
    """HTML that gives way to plain text in a notebook that its reader has yet to trust.

    Such a notebook drops styles, frames and SVG's tags, but would keep the words inside the SVG.
    """
    return (
        f'<div>{_TRUSTED}<div class="jailbreak-trusted" style="display:none">{html}</div>'
        f'<pre class="jailbreak-untrusted">{escape(text)}</pre></div>'
    )


def either_width(wide: str, narrow: str) -> str:
    return (
        f'{_WIDTHS}<div class="jailbreak-wide">{wide}</div>'
        f'<div class="jailbreak-narrow">{narrow}</div>'
    )
