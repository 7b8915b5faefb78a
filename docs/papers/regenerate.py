"""Run the experiments in full, and rewrite their plots and their parts of papers.md.

python docs/papers/regenerate.py [NAME ...]
"""

import sys
import textwrap
import time
from pathlib import Path

from PIL import Image

from admsim.papers.experiments.catalogue import EXPERIMENTS, experiment_named
from admsim.papers.experiments.plot import draw
from admsim.papers.experiments.report import Effort, Report, figure

FOLDER = Path(__file__).parent
PAGE = FOLDER.with_suffix(".md")


def table(columns: list[str], rows: list[list[str | float]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(map(figure, cells))} |" for cells in lines)


def section(name: str, report: Report) -> str:
    verdicts: list[list[str | float]] = [
        [claim.statement, "yes" if claim.holds else "**no**", claim.evidence]
        for claim in report.claims
    ]
    parts = [
        table(["Claim", "Holds", "Evidence"], verdicts),
        f"![{EXPERIMENTS[name].summary}](papers/{name}.png)",
        textwrap.fill(f"`admsim experiment {name}`. {report.method}", 100),
        table(report.columns, report.rows),
    ]
    return "\n\n".join(parts)


def regenerate(name: str) -> None:
    report, plot = experiment_named(name).run(Effort()), FOLDER / f"{name}.png"
    draw(report.panels, plot)
    Image.open(plot).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        plot, optimize=True
    )
    opening, closing = f"<!-- {name} -->\n", "\n<!-- end -->"
    before, rest = PAGE.read_text().split(opening)
    PAGE.write_text(before + opening + section(name, report) + rest[rest.index(closing) :])


if __name__ == "__main__":
    for name in sys.argv[1:] or EXPERIMENTS:
        started, cpu_started = time.monotonic(), time.process_time()
        regenerate(name)
        seconds, cpu_seconds = time.monotonic() - started, time.process_time() - cpu_started
        print(f"{name}: {seconds:.0f} s, {cpu_seconds:.0f} s of CPU", flush=True)
