"""What a report looks like in Chromium."""

from pathlib import Path

from tests.deploy.browser import chromium

WIDTHS = (390, 1200)

_UNREADABLE = (Path(__file__).parents[1] / "deploy" / "unreadable.js").read_text()
_MEASURES = """() => {
    const texts = [...document.querySelectorAll('.chart span, small')];
    const ticks = chart => [...chart.querySelectorAll('.y')].map(each => each.outerHTML).join();
    return {
        smallest_text: Math.min(...texts.map(each => parseFloat(getComputedStyle(each).fontSize))),
        scales_side_by_side: [...document.querySelectorAll('.panels')].map(panels =>
            new Set([...panels.querySelectorAll('.chart')].map(ticks)).size),
        text: document.body.innerText,
    };
}"""


def readable_text(report, width):
    """The report's text, once it is known to fit a window so wide."""
    with chromium() as browser:
        page, complaints = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("console", complaints.append)
        page.goto(report.as_uri())
        unreadable, seen = page.evaluate(_UNREADABLE), page.evaluate(_MEASURES)
    assert not complaints
    assert not unreadable, unreadable
    assert seen["smallest_text"] >= 12
    assert set(seen["scales_side_by_side"]) == {1}
    return seen["text"]
