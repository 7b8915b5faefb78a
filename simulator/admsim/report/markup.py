"""One HTML file that needs nothing else: no script, font or picture is fetched."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Html(str):
    """Markup. Any other text is escaped on its way into a tag."""


def tag(name: str, *children: str | Iterable[str], **attributes: str) -> Html:
    """An attribute such as `class` or `aria-label` is given as `class_` or `aria_label`."""
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in parts)
    listed = "".join(
        f' {key.strip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{listed}>{inner}</{name}>")


def page(title: str, about: Sequence[str], conclusion: Sequence[str], *sections: Html) -> str:
    """`about` and `conclusion` are sentences. The conclusion's first is the one to remember."""
    head = tag(
        "head",
        Html('<meta charset="utf-8">'),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">'),
        tag("title", title),
        tag("style", Html(files("admsim.report").joinpath("report.css").read_text("utf-8"))),
    )
    body = tag(
        "body",
        tag("header", tag("h1", title), tag("p", " ".join(about))),
        tag("div", (tag("p", sentence) for sentence in conclusion), class_="conclusion"),
        sections,
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def section(heading: str, caption: str, *content: Html) -> Html:
    return tag("section", tag("h2", heading), tag("p", caption), content)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], bold: int | None = None) -> Html:
    """A row's first cell names it. On a narrow page the others go below, each with its header."""

    def row(index: int, cells: Sequence[str]) -> Html:
        labelled = (
            tag("td", tag("span", header * bool(cell), class_="label"), cell)
            for header, cell in zip(headers[1:], cells[1:], strict=True)
        )
        return tag("tr", tag("th", cells[0]), labelled, class_="bold" * (index == bold))

    head = tag("thead", tag("tr", (tag("th", header) for header in headers)))
    return tag("table", head, tag("tbody", (row(*each) for each in enumerate(rows))))


def figure(text: str, *remarks: str, look: str = "") -> Html:
    """A number, with its margin and any remarks in small type."""
    mean, sign, margin = text.partition(" ± ")
    small = (tag("small", each) for each in (sign + margin, *remarks) if each)
    return tag("span", mean, small, class_=f"figure {look}".strip())


def named(name: str, *remarks: str, colour: str = "") -> Html:
    """A name, after its colour in the charts and above any remarks."""
    swatch = [tag("i", style=f"background:{colour}")] * bool(colour)
    small = (tag("small", each) for each in remarks if each)
    return tag("span", swatch, tag("bdi", name), small, class_="name")


def bar(share: float, colour: str) -> Html:
    return tag("span", class_="bar", style=f"width:{max(share, 0):.2%};background:{colour}")


def legend(colours: Iterable[tuple[str, str]]) -> Html:
    return tag("div", (named(name, colour=colour) for name, colour in colours), class_="legend")


def panels(charts: Iterable[tuple[str, Html]], look: str = "") -> Html:
    """Charts side by side where there is room, each under its caption."""
    figures = (tag("figure", tag("figcaption", caption), chart) for caption, chart in charts)
    return tag("div", figures, class_=f"panels {look}".strip())
