"""What a reader can see of a page."""

import pytest

# Firefox is slow to open a page, and cannot be told a colour scheme or a time.
in_both_browsers = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)

PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1366, "height": 650}
SMALL_PHONE, SIDEWAYS = {"width": 320, "height": 568}, {"width": 844, "height": 390}
LONG_NAMES = [f"runs/a-long-experiment-with-history/seed-{n}/checkpoints/000100000" for n in (1, 2)]


def smallest_text(page):
    """In pixels on the screen, whatever an SVG's own scale."""
    return page.evaluate("""Math.min(...[...document.body.querySelectorAll("*")]
        .filter(part => part.checkVisibility() && part.getBoundingClientRect().width)
        .filter(part => [...part.childNodes].some(node => node.data?.trim()))
        .map(part => parseFloat(getComputedStyle(part).fontSize) * (part.getScreenCTM?.().a ?? 1)))
    """)


def is_cut_off(page):
    """The first part that runs past the side of the window, or of the box that it is in."""
    return page.evaluate("""[...document.body.querySelectorAll("*")].find(part => {
        const box = part.getBoundingClientRect(), frame = part.closest("section, main, body");
        const room = frame.checkVisibility() ? frame.getBoundingClientRect().right : innerWidth;
        return box.width && (box.left < -1 || box.right > Math.min(room, innerWidth) + 1);
    })?.outerHTML.slice(0, 200)""")


def in_sight(page, selector):
    box = page.locator(selector).bounding_box()
    return box["y"] >= 0 and 0 < box["y"] + box["height"] <= page.viewport_size["height"]
