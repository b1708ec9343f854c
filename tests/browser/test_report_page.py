"""The reports of the arena and of the score."""

import pytest

from browser.screens import (
    LAPTOP,
    LONG_NAMES,
    PHONE,
    SMALL_PHONE,
    in_both_browsers,
    in_sight,
    is_cut_off,
    smallest_text,
)
from jailbreak_experiments import arena, evaluate

pytestmark = pytest.mark.slow

NAMES = ["<img src=x onerror=alert(1)></table>&amp;", *LONG_NAMES]
POLICIES = ["heuristic", "greedy", "random"]


@pytest.fixture(scope="module")
def result():
    return arena(*POLICIES, names=NAMES, deals=8, progress=False)


@pytest.fixture
def report(page, result, tmp_path):
    result.save_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    return page


@pytest.fixture(scope="module")
def pages(result, tmp_path_factory):
    folder, policies = tmp_path_factory.mktemp("pages"), ["heuristic", "champion-v1", "greedy"]
    result.save_html(folder / "names.html")
    arena(*policies, players=[2, 5], deals=4).save_html(folder / "arena.html")
    groups = {NAMES[0]: ["random", "champion"]}
    evaluate(*policies, groups=groups, deals=2, seed=0).save_html(folder / "score.html")
    return sorted(folder.iterdir())


@in_both_browsers
def test_the_answer_is_on_the_first_screen_and_nothing_is_cut_off(page, pages):
    for path in pages:
        page.goto(path.as_uri())
        assert page.locator("img, script").count() == 0
        for screen in (SMALL_PHONE, PHONE, LAPTOP | {"width": 700}, LAPTOP):
            page.set_viewport_size(screen)
            assert in_sight(page, ".answer p:has(+ section)")
            assert not is_cut_off(page), (path.name, screen)
            assert smallest_text(page) >= 12


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_names_are_whole_and_dots_are_in_place(report, result, screen):
    report.set_viewport_size(screen)
    assert report.locator("td").first.inner_text() == NAMES[0]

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
