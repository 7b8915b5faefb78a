"""What a report looks like in Chromium."""

from tests.deploy.browser import chromium

WIDTHS = (390, 1200)

_MEASURES = """() => {
    const texts = [...document.body.querySelectorAll('*')].filter(each =>
        each.checkVisibility() && [...each.childNodes].some(node => node.nodeType == 3));
    const isCut = each => {
        const [own, room] = [each, each.closest('section') ?? document.documentElement]
            .map(element => element.getBoundingClientRect());
        return own.left < room.left || own.right > Math.min(room.right, innerWidth);
    };
    const ticks = chart => [...chart.querySelectorAll('.y')].map(each => each.outerHTML).join();
    return {
        cut: texts.filter(isCut).map(each => each.textContent),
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
        seen = page.evaluate(_MEASURES)
    assert not complaints
    assert seen["cut"] == []
    assert seen["smallest_text"] >= 12
    assert set(seen["scales_side_by_side"]) == {1}
    return seen["text"]
