"""One HTML file that needs nothing else: no script, font or picture is fetched."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from admsim.compare import charts, summary
from admsim.compare.contest import BEST, SHARE_ALL, Contest, Standings, Sweep, kind_of
from admsim.compare.estimate import Estimate
from admsim.hindsight import TUNED_RULES
from admsim.wording import amount

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_KIND_COLOURS = {"learner": "#4f7be8", "hindsight": "#c4a01e", "static": charts.NEUTRAL}
_KINDS = {
    "learner": "learns from a cold start",
    "hindsight": "tuned on these very flows, which no operator can do",
    "static": "needs no tuning, or is as configured",
}
_MEANINGS = {
    "iga": "The default learner: Integer Gradient Ascent, checked by replaying the log.",
    "iga-model": "Integer Gradient Ascent on a Poisson model fitted to the log.",
    "iga-window": "Integer Gradient Ascent on the rewards that follow each decision.",
    "sage": "Policy gradient on a soft stairway.",
    "q-learning": "Tabular average-reward Q-learning.",
    "reinforce": "Tabular policy gradient.",
    "actor-critic": "Tabular actor-critic.",
    "fixed": "The limits in the configuration.",
    SHARE_ALL: "No control: admits while a slot is free.",
    "mam": "Caps each class's own count.",
    "rdm": "Caps each class together with all after it.",
    "mar": "Admits a class over its cap only while more than a reserve is free.",
    BEST: "The fixed limits that earn most on these flows.",
}


class Html(str):
    """Markup. Any other text is escaped on its way into a tag."""


def tag(name: str, *children: str | Iterable[str], **attributes: str) -> Html:
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, Html) else escape(part) for part in parts)
    listed = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{listed}>{inner}</{name}>")


def render(contest: Contest, standings: Standings, sweep: Sweep, about: Sequence[str]) -> str:
    """`about` is sentences on where the flows came from."""
    title = f"Admission control on pool {contest.pool.name}"
    head = tag(
        "head",
        Html('<meta charset="utf-8">'),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", title),
        tag("style", Html(files("admsim.compare").joinpath("report.css").read_text("utf-8"))),
    )
    body = tag(
        "body",
        tag("header", tag("h1", title), tag("p", " ".join(about))),
        tag("p", " ".join(summary.verdict(contest, standings, sweep)), class_="verdict"),
        _rewards(contest, standings),
        _blocking(contest, standings),
        _limits(contest, standings),
        _occupancy(contest, standings),
        _capacity(contest, sweep),
        _glossary(standings),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _rewards(contest: Contest, standings: Standings) -> Html:
    names = standings.ranked()
    most = max(standings.reward(name).mean for name in names)

    def row(name: str) -> Html:
        _, kind, reward, share, gain, settings = summary.row(standings, name)
        length = max(standings.reward(name).mean / most, 0) if most > 0 else 0
        bar = tag("div", style=f"width:{length:.2%};background:{_KIND_COLOURS[kind]}", title=kind)
        figures = (_figure(text) for text in (reward, share, gain))
        cells = [tag("td", bar, class_="bar"), *figures, tag("td", settings, class_="settings")]
        return _policy_row(contest, name, cells)

    policy, _, *figures, settings = summary.HEADERS
    headers = [
        *(tag("th", text) for text in (policy, "", *figures)),
        tag("th", settings, class_="settings"),
    ]
    return _section(
        "Reward",
        f"Settings are in class order, as they stood at the end{_of_first_seed(contest)}.",
        _legend((f"{kind}: {text}", _KIND_COLOURS[kind]) for kind, text in _KINDS.items()),
        _table(headers, map(row, names)),
    )


def _blocking(contest: Contest, standings: Standings) -> Html:
    def cell(blocking: Estimate) -> Html:
        return _figure(summary.percent_text(blocking), style=f"--heat:{blocking.mean:.3f}")

    offered, total = standings.runs[SHARE_ALL][0].classes, summary.arrivals(standings)
    headers = [tag("th", "policy")]
    for position, each in enumerate(contest.pool.classes):
        worth = [f"{amount(each.reward)} a flow"] * bool(each.reward or not each.reward_per_second)
        worth += [f"{amount(each.reward_per_second)} a second"] * bool(each.reward_per_second)
        share = f"{offered[each.name].arrivals / max(total, 1):.1%} of flows"
        label = _key(each.name, charts.class_colour(position))
        headers.append(tag("th", label, tag("small", ", ".join(worth)), tag("small", share)))
    rows = (
        _policy_row(contest, name, map(cell, standings.blocking(name).values()))
        for name in standings.ranked()
    )
    return _section(
        "Blocking by class",
        "The share of each class's flows that got no slot.",
        _table(headers, rows, "heat"),
    )


def _limits(contest: Contest, standings: Standings) -> Html:
    timeline, capacity = standings.timelines[contest.featured], contest.pool.capacity
    columns = 2 if len(contest.pool.classes) in (1, 2, 4) else 3
    panels = (
        _panel(
            _key(name, charts.class_colour(position)),
            charts.limit_chart(timeline, position, best, capacity, columns),
        )
        for position, (name, best) in enumerate(standings.runs[BEST][0].limits.items())
    )
    capped = contest.featured in TUNED_RULES
    rule = (
        "These are its caps."
        if capped
        else "A flow is admitted while occupancy is under its class's limit."
    )
    return _section(
        "Limits over time",
        f"Under {contest.featured}{_of_first_seed(contest, ', in the run')}. {rule} "
        "The dashed line is the best fixed limit in hindsight.",
        tag("div", panels, class_=f"panels by-{columns}"),
    )


def _occupancy(contest: Contest, standings: Standings) -> Html:
    pool = contest.pool
    keys = [(name, charts.class_colour(position)) for position, name in enumerate(pool.class_names)]
    panels = (
        _panel(name, charts.occupancy_chart(timeline, pool.capacity))
        for name, timeline in standings.timelines.items()
    )
    return _section(
        "Occupancy",
        f"Who holds the slots, on average{_of_first_seed(contest, ', in the run')}.",
        _legend([*keys, ("most held at once", charts.NEUTRAL + "44")]),
        tag("div", panels, class_="panels by-2"),
    )


def _capacity(contest: Contest, sweep: Sweep) -> Html:
    colours = {name: _KIND_COLOURS[kind_of(name)] for name in (BEST, SHARE_ALL)}
    colours.setdefault(contest.featured, _KIND_COLOURS["learner"])
    rows = (
        tag(
            "tr",
            tag("th", f"{capacity:,}"),
            (_figure(summary.reward_text(Estimate(reward, None))) for reward in rewards),
            class_="featured" * (capacity == contest.pool.capacity),
        )
        for capacity, *rewards in zip(sweep.capacities, *sweep.rewards.values(), strict=True)
    )
    headers = [
        tag("th", "slots"),
        *(tag("th", _key(name, colours[name])) for name in sweep.rewards),
    ]
    chart = Html(charts.capacity_chart(sweep, colours, contest.pool.capacity))
    return _section(
        "Reward against capacity",
        f"The same flows{_of_first_seed(contest, ', those')}, in a smaller or a larger pool.",
        tag("div", chart, _table(headers, rows), class_="beside"),
    )


def _glossary(standings: Standings) -> Html:
    entries = (
        tag("div", tag("dt", name), tag("dd", meaning))
        for name, meaning in _MEANINGS.items()
        if name in standings.runs
    )
    return tag("section", tag("h2", "The policies"), tag("dl", entries))


def _of_first_seed(contest: Contest, lead: str = "") -> str:
    return f"{lead} of seed {contest.seeds[0]}" if len(contest.seeds) > 1 else ""


def _section(heading: str, caption: str, *content: Html) -> Html:
    return tag("section", tag("h2", heading), tag("p", caption), content)


def _table(headers: Iterable[Html], rows: Iterable[Html], look: str = "") -> Html:
    table = tag("table", tag("thead", tag("tr", headers)), tag("tbody", rows), class_=look)
    return tag("div", table, class_="scrolls")


def _policy_row(contest: Contest, name: str, cells: Iterable[Html]) -> Html:
    label = tag("th", name, title=_MEANINGS.get(name, ""))
    return tag("tr", label, cells, class_="featured" * (name == contest.featured))


def _figure(text: str, **attributes: str) -> Html:
    """A cell with its margin set apart."""
    mean, sign, margin = text.partition(" ± ")
    return tag("td", mean, tag("small", sign, margin), **attributes)


def _panel(caption: str, svg: str) -> Html:
    return tag("figure", tag("figcaption", caption), Html(svg))


def _legend(keys: Iterable[tuple[str, str]]) -> Html:
    return tag("div", (_key(*key) for key in keys), class_="legend")


def _key(text: str, colour: str) -> Html:
    return tag("span", tag("i", style=f"background:{colour}"), text, class_="key")
