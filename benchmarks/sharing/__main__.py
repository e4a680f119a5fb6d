"""python -m benchmarks.sharing"""

import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.sharing.policies import Policy, Quota, VirtualClusters
from benchmarks.sharing.replay import replay
from benchmarks.sharing.trace import DAY, GPUS_PER_NODE, TEAMS, Job, generate
from jobkit_ops import PROJECT

SEEDS, DAYS, GRACE_SECONDS = (1, 2, 3), 14, 60
NODES = {team: nodes for team, (nodes, _) in TEAMS.items()}
PRIVATE = "private clusters"
POLICIES: dict[str, Callable[[dict[str, int]], Policy]] = {
    "quota, spread": partial(Quota, packs=False),
    "quota, packed": partial(Quota, packs=True),
    "virtual clusters": VirtualClusters,
}
COLOURS = {PRIVATE: "#bbbbbb", "quota, spread": "#d55e00", "quota, packed": "#e69f00", "virtual clusters": "#0072b2"}
PLOT = PROJECT / "build/bench/sharing.png"


class Results:
    def __init__(self) -> None:
        # (Whether there are borrowers, policy, team) -> each guaranteed job's extra wait in minutes.
        self.extra: defaultdict[tuple[bool, str, str], list[float]] = defaultdict(list)
        self.utilisation: defaultdict[str, float] = defaultdict(float)
        self.longest_clearing = 0.0

    def add(self, seed: int) -> None:
        jobs, until = generate(seed, DAYS), DAYS * DAY
        guaranteed = [job for job in jobs if not job.borrows]
        capacity = len(SEEDS) * until * GPUS_PER_NODE * sum(NODES.values())
        private: dict[Job, float] = {}
        for team, nodes in NODES.items():
            private |= replay(VirtualClusters({team: nodes}), [j for j in guaranteed if j.team == team], 0, until).waits
            alone = replay(VirtualClusters({team: nodes}), [j for j in jobs if j.team == team], GRACE_SECONDS, until)
            self.utilisation[PRIVATE] += alone.work / capacity
        for name, make in POLICIES.items():
            for borrowers in (False, True):
                policy = make(NODES)
                outcome = replay(policy, jobs if borrowers else guaranteed, GRACE_SECONDS, until)
                for job, wait in outcome.waits.items():
                    self.extra[borrowers, name, job.team].append((wait - private[job]) / 60)
                self.utilisation[name] += borrowers * outcome.work / capacity
                if isinstance(policy, VirtualClusters):
                    self.longest_clearing = max(self.longest_clearing, policy.longest_clearing)


def draw_waits(axes: Axes, results: Results, borrowers: bool) -> None:
    for place, name in enumerate(POLICIES):
        means = [statistics.mean(results.extra[borrowers, name, team]) for team in TEAMS]
        bars = axes.bar(
            [n + 0.29 * (place - 1) for n in range(len(TEAMS))], means, 0.29, color=COLOURS[name], label=name
        )
        axes.bar_label(bars, [f"{mean:.1f}" if 0 < abs(mean) < 10 else f"{mean:.0f}" for mean in means], fontsize=7)
    axes.set_xticks(range(len(TEAMS)), list(TEAMS))
    axes.set_yscale("symlog", linthresh=10)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_title(f"With borrowers, which take {GRACE_SECONDS} s to halt" if borrowers else "Guaranteed jobs only")


def draw(results: Results) -> None:
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    alone, with_borrowers, busy = (figure.add_subplot(1, 5, where) for where in ((1, 2), (3, 4), 5))
    with_borrowers.sharey(alone)
    draw_waits(alone, results, borrowers=False)
    draw_waits(with_borrowers, results, borrowers=True)
    alone.set_ylabel("Mean extra wait over a private cluster, minutes")
    alone.legend(loc="upper left")
    names = [name.replace(" ", "\n") for name in COLOURS]
    busy.bar_label(
        busy.bar(names, [100 * results.utilisation[n] for n in COLOURS], color=list(COLOURS.values())), fmt="%.0f"
    )
    busy.set_title("GPUs training, %")
    busy.tick_params(labelsize=8)
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(PLOT, dpi=100)


def main() -> None:
    results = Results()
    for seed in SEEDS:
        results.add(seed)
    print("Extra wait over a private cluster, in minutes: mean (worst job)")
    for borrowers in (False, True):
        for name in POLICIES:
            extra = {team: results.extra[borrowers, name, team] for team in TEAMS}
            figures = ", ".join(f"{team} {statistics.mean(w):.1f} ({max(w):.0f})" for team, w in extra.items())
            print(f"  {'with' if borrowers else 'no'} borrowers, {name}: {figures}")
    print(
        f"Longest wait for borrowers to leave: {results.longest_clearing:.0f} s (their grace time: {GRACE_SECONDS} s)"
    )
    print("Utilisation:", ", ".join(f"{name} {share:.1%}" for name, share in results.utilisation.items()))
    draw(results)
    print(f"Plotted in {PLOT.relative_to(PROJECT)}")


main()
