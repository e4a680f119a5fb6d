"""What a benchmark found, as a line of text and in the plot."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Ratio:
    """Seconds, ours and the baseline's, from runs that took turns."""

    what: str
    ours: list[float]
    baseline: list[float]
    target: float

    @property
    def value(self) -> float:
        return median(self.ours) / median(self.baseline)

    def __str__(self) -> str:
        times = f"{_spread(self.ours)} against {_spread(self.baseline)}"
        return f"{self.what}: {times}: {self.value:.2f} times (at most {self.target:g}){_missed(self)}"


@dataclass(frozen=True)
class Amount:
    what: str
    value: float
    unit: str
    target: float

    def __str__(self) -> str:
        return f"{self.what}: {self.value:.3g} {self.unit} (at most {self.target:g}){_missed(self)}"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s and {self.peak_mib:.0f} MiB"


@dataclass(frozen=True)
class Growth:
    """Ten times the work should take ten times as long at most. The target leaves room for the noise of one run."""

    what: str
    usual: Cost
    tenfold: Cost
    target: float = 12

    @property
    def value(self) -> float:
        return self.tenfold.seconds / self.usual.seconds

    def __str__(self) -> str:
        ratio = f"{self.value:.1f} times as long (at most {self.target:g}){_missed(self)}"
        return f"{self.what}: {self.usual}, then {self.tenfold}: {ratio}"


Result = Ratio | Amount | Growth


def _missed(result: Result) -> str:
    return " MISSED" * (result.value > result.target)


def _spread(seconds: list[float]) -> str:
    scale, unit = (1, "s") if median(seconds) >= 0.5 else (1000, "ms")
    return f"{median(seconds) * scale:.3g} {unit} ({min(seconds) * scale:.3g} to {max(seconds) * scale:.3g})"


def in_turns(rounds: int, ours: Callable[[], float], baseline: Callable[[], float]) -> tuple[list[float], list[float]]:
    """After a round that warms the caches."""
    pairs = [(ours(), baseline()) for _ in range(rounds + 1)][1:]
    return [first for first, _ in pairs], [second for _, second in pairs]


def plot(ratios: list[Ratio], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.3 + 0.45 * len(ratios)), layout="constrained")
    axes, rows = figure.subplots(), range(len(ratios))
    bars = axes.barh(rows, [ratio.value for ratio in ratios], 0.6, color="#9ecae1", label="Median")
    axes.bar_label(bars, fmt="%.2f", label_type="center")
    for row, ratio in enumerate(ratios):
        runs = [seconds / median(ratio.baseline) for seconds in ratio.ours]
        axes.plot(runs, [row] * len(runs), ".", color="#08519c", alpha=0.5, label=None if row else "Single runs")
        axes.vlines(ratio.target, row - 0.4, row + 0.4, color="#cb181d", label="" if row else "Target")
    axes.axvline(1, color="gray", linestyle=":", label="Baseline")
    axes.set_yticks(rows, [ratio.what for ratio in ratios])
    axes.invert_yaxis()
    axes.set(xlabel="Time, as a multiple of the baseline's median", xlim=(0, 2.5))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
