"""A class's waits, as the commands show them."""

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from admctl.core.wording import duration, percent

if TYPE_CHECKING:
    from admsim.gateway.result import ClassResult

HEADERS = ("waited", "mean wait", "refused after")


def wait_figures(*runs: "ClassResult") -> dict[str, float | None]:
    """As plain data, in the order of `HEADERS`. The mean of no flows is None."""
    admitted = [run.admitted for run in runs]
    refused = [run.arrivals + run.retries - run.admitted for run in runs]
    return {
        "waited": sum(run.waits for run in runs) / max(sum(admitted) + sum(refused), 1),
        "mean_wait_seconds": _mean([run.mean_wait_seconds for run in runs], admitted),
        "mean_seconds_to_refusal": _mean([run.mean_seconds_to_refusal for run in runs], refused),
    }


def _mean(means: list[float], counts: list[int]) -> float | None:
    return fmean(means, counts) if any(counts) else None


def wait_cells(figures: Mapping[str, float | None]) -> list[str]:
    times = figures["mean_wait_seconds"], figures["mean_seconds_to_refusal"]
    return [percent(figures["waited"] or 0), *map(seconds_text, times)]


def wait_table(
    classes: Mapping[str, Mapping[str, float | None]],
) -> tuple[list[str], list[list[str]]]:
    return ["class", *HEADERS], [[name, *wait_cells(each)] for name, each in classes.items()]


def seconds_text(seconds: float | None) -> str:
    return "n/a" if seconds is None else duration(seconds)
