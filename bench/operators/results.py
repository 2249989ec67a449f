"""The sweep's tables and targets."""

import statistics
import textwrap
from dataclasses import dataclass

from bench import page
from bench.report import aligned

LEAST_SPEED = 0.5
LOSING_SPEED = 0.9  # A case below this loses.
MOST_LOSSES = 19
LEAST_MEAN = 1.5

HEADING = f"{'case':<58}{'ortlite ms':>11}{'onnxruntime':>12}{'speed':>8}"


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    seconds: float
    peer_seconds: float
    agrees: bool = True

    @property
    def speed(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def line(self) -> str:
        times = f"{self.seconds * 1e3:>11.3f}{self.peer_seconds * 1e3:>12.3f}"
        return f"{self.name:<58}{times}{self.speed:>8.2f}{'' if self.agrees else '  results differ'}"


def mean_speed(results: list[Result]) -> float:
    return statistics.geometric_mean(result.speed for result in results)


def below(results: list[Result], speed: float) -> list[Result]:
    """The slowest first."""
    return sorted((result for result in results if result.speed < speed), key=lambda result: result.speed)


def summary(results: list[Result]) -> str:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    rows = [["Group", "Cases", "Geometric mean", "Median", "Least", f"Under {LOSING_SPEED}"]]
    for title, group in [*groups.items(), *([("all", results)] if len(groups) > 1 else [])]:
        speeds = [result.speed for result in group]
        figures = (f"{figure:.2f}" for figure in (mean_speed(group), statistics.median(speeds), min(speeds)))
        rows.append([title, str(len(group)), *figures, str(len(below(group, LOSING_SPEED)))])
    return aligned(rows)


def losses(results: list[Result]) -> str:
    listed = "; ".join(f"{result.name}: {result.speed:.2f}" for result in below(results, LOSING_SPEED))
    return textwrap.fill(f"Under {LOSING_SPEED} are {listed}.", page.WIDTH) if listed else ""


def misses(results: list[Result], whole: bool) -> list[str]:
    """The count of losses and the mean are targets of the whole sweep, and not of a selection."""
    found = [f"{result.name} differs from onnxruntime's result" for result in results if not result.agrees]
    found += [f"{result.name} is at {result.speed:.2f}, under {LEAST_SPEED}" for result in below(results, LEAST_SPEED)]
    if whole and (count := len(below(results, LOSING_SPEED))) > MOST_LOSSES:
        found.append(f"{count} cases are under {LOSING_SPEED}, and at most {MOST_LOSSES} may be")
    if whole and mean_speed(results) < LEAST_MEAN:
        found.append(f"the geometric mean is {mean_speed(results):.2f}, under {LEAST_MEAN}")
    return found
