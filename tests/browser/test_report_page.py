"""The arena's report."""

import pytest

from browser.screens import LAPTOP, LONG_NAMES, PHONE, is_cut_off, smallest_text
from jailbreak_experiments import arena

pytestmark = pytest.mark.slow

NAMES = ["<img src=x onerror=alert(1)></table>&amp;", *LONG_NAMES]


@pytest.fixture(scope="module")
def result():
    return arena("heuristic", "random", "random", names=NAMES, deals=8, progress=False)


@pytest.fixture
def report(page, result, tmp_path):
    result.save_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    return page


@pytest.mark.parametrize("screen", [PHONE, LAPTOP | {"width": 700}, LAPTOP])
def test_names_are_whole_and_stay_text_and_nothing_is_cut_off(report, result, screen):
    report.set_viewport_size(screen)
    assert report.locator("img, script").count() == 0
    assert report.locator("td").first.inner_text() == NAMES[0]
    assert not is_cut_off(report)
    assert smallest_text(report) >= 12

    # In the plot of win shares, each dot lies where the axis says that it should.
    plot = report.locator("svg").first
    assert set(NAMES) <= set(plot.locator("text").all_text_contents())

    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    zero, full = (middle(plot.get_by_text(tick, exact=True)) for tick in ("0%", "100%"))
    shown = [(middle(dot) - zero) / (full - zero) for dot in plot.locator("circle").all()]
    assert shown == pytest.approx([row["win_share"] for row in result.results], abs=0.01)


@pytest.mark.parametrize(
    ("scheme", "paper", "ink"),
    [
        ("light", "rgb(255, 255, 255)", "rgb(28, 31, 42)"),
        ("dark", "rgb(20, 23, 31)", "rgb(233, 235, 242)"),
    ],
)
def test_the_page_and_its_plots_follow_the_colour_scheme(report, scheme, paper, ink):
    report.emulate_media(color_scheme=scheme)
    style = "([part, name]) => getComputedStyle(document.querySelector(part))[name]"
    parts = [["html", "backgroundColor"], ["td", "color"], ["text", "fill"], ["rect", "fill"]]
    assert [report.evaluate(style, part) for part in parts] == [paper, ink, ink, "none"]


def test_the_cross_play_table_says_what_a_cell_is_and_why_greedy_is_there(report):
    note = report.locator("section", has_text="Cross-play").locator(".note").inner_text()
    assert all(word in note for word in ("win share", "row", "column", "greedy"))
