import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.speed.results import Ratio, plot
from jobkit_ops.lab import control

PARTS = ("cli", "install", "copying", "tenfold", "training", "lab", "hosts", "gangs", "arrays", "scale", "portal")

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description="jobkit beside stock Kubernetes.")
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; those from copying to hosts need a lab that is up"
)
parser.add_argument("--plot", type=Path, help="a PNG file to draw the ratios in")
given = parser.parse_args()
if unknown := set(given.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)}")
ratios = []
for part in (parts := given.parts or PARTS):
    for result in import_module(f"{__package__}.{part}").measure():
        print(result, flush=True)
        ratios += [result] if isinstance(result, Ratio) else []
    if part == "hosts" and "install" in parts:  # which built it. The other parts need the machine to themselves.
        control.down()
if given.plot:
    plot(ratios, given.plot)
