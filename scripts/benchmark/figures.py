"""Rounds, their statistics, and the lines that show them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Sample = Mapping[str, float]
Contender = Callable[[], Sample]
LABEL_COLUMNS = 40


@dataclass(frozen=True)
class Figure:
    samples: Sequence[Sample]

    def __getitem__(self, name: str) -> float:
        return statistics.median(sample[name] for sample in self.samples)

    def spread(self, name: str) -> float:
        """The median distance from the median, as a share of it."""
        middle = self[name]
        return statistics.median(abs(sample[name] - middle) for sample in self.samples) / middle


def interleave(contenders: Mapping[str, Contender], rounds: int) -> dict[str, Figure]:
    """Each round starts with the next contender, so that none is always first."""
    names = list(contenders)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            samples[name].append(contenders[name]())
    return {name: Figure(samples[name]) for name in names}


def mean_with_error(values: Sequence[float]) -> tuple[float, float]:
    """The error is half the 95% confidence interval."""
    freedom = len(values) - 1
    students_t = {1: 12.71, 2: 4.30, 3: 3.18}.get(freedom, 1.96 + 2.4 / freedom + 3.4 / freedom**2)
    return statistics.mean(values), students_t * statistics.stdev(values) / math.sqrt(len(values))


class Sheet:
    """Prints figures as they come, and keeps the results for the end."""

    def __init__(self) -> None:
        self.results: list[str] = []
        self.row = ""

    def begin(self, row: str, title: str) -> None:
        self.row = row
        print(f"\n## {row}: {title}", flush=True)

    def note(self, label: str, text: str) -> None:
        print(f"{label:<{LABEL_COLUMNS}} {text}", flush=True)

    def time(self, label: str, figure: Figure) -> None:
        text = f"{figure['ns']:9,.1f} ns ±{figure.spread('ns'):5.1%}"
        text += f" {figure['calls']:6.2f} calls {figure['misses']:8.5f} misses"
        if figure["slow_calls"] >= 0.001:
            text += f"  ({figure['slow_calls']:.3f} calls not instant)"
        self.note(label, text)

    def result(self, label: str, text: str) -> None:
        self.results.append(f"{self.row:<8}{label:<{LABEL_COLUMNS}} {text}")

    def ratio(self, label: str, ratio: float, of: str) -> None:
        self.result(label, f"{ratio:.3f} x {of}")

    def end(self) -> None:
        print("\n## Results", *self.results, sep="\n")
