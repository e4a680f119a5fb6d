"""Reads the inventory's short form, such as `vision: 2 nodes`, and divides the cluster's nodes by it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jobkit.model.layout import Layout, Machine, Piece
from jobkit.model.spec import DEFAULT_VC
from jobkit_formats.documents import Location
from jobkit_ops.cells.hived import check_vc_name
from jobkit_ops.cells.report import Report, choices

VARIABLE = "scheduler_virtual_clusters"
AMOUNT = re.compile(r"(\d{1,6}) ?(?:(\S+) )??(node|gpu)s?(?: of (\S+))?(?: on (\S+))?", re.IGNORECASE)
HOST = re.compile(r"(pinned )?([a-z][\w.-]*|[\d.]{7,15})", re.IGNORECASE)
EXAMPLES = "`2 nodes`, `4 GPUs`, `1 node of A100`, `3 GPUs on HOST`, `HOST` or `pinned HOST`"


@dataclass(frozen=True)
class Wish:
    vc: str
    text: str
    where: Location
    nodes: int = 0
    gpus: int = 0
    model: str = ""
    host: str = ""
    pinned: bool = False


def read(report: Report, where: Location, value: Any) -> tuple[list[str], list[Wish]]:
    """Return the virtual clusters' names, and what each asks for."""
    if isinstance(value, str):  # the whole setting is on one line
        _, *pairs = re.split(r"(?:^|,)\s*([^\s,:]+)\s*:", value)
        value = dict(zip(pairs[::2], pairs[1::2], strict=True)) if len(set(pairs[::2])) * 2 == len(pairs) else None
    if not isinstance(value, dict) or not value:
        report.error(where, f"{VARIABLE} must give each name, once, its share, as in `vision: 2 nodes`.")
        report.stop_if_wrong()
    wishes = []
    for vc, share in value.items():
        place = (*where, check_vc_name(report, (*where, str(vc)), str(vc)))
        texts = share if isinstance(share, list) else re.split(r",|\+| and ", str(share))
        for text in (" ".join(str(text).split()) for text in texts):
            if share is not None and (wish := _wish(str(vc), text, place)):
                wishes.append(wish)
            else:
                report.error(place, f"{vc}: {'' if share is None else text!r} is not a share. Write {EXAMPLES}.")
    report.stop_if_wrong()
    return list(dict.fromkeys([*map(str, value), DEFAULT_VC])), wishes


def _wish(vc: str, text: str, where: Location) -> Wish | None:
    if match := AMOUNT.fullmatch(text):
        count, model, host = int(match[1]), match[2] or match[4] or "", match[5] or ""
        if match[3].lower() == "gpu":
            return Wish(vc, text, where, gpus=count, model=model, host=host)
        return None if host else Wish(vc, text, where, nodes=count, model=model)
    if match := HOST.fullmatch(text):
        return Wish(vc, text, where, nodes=1, host=match[2], pinned=bool(match[1]))
    return None


def divide(report: Report, names: list[str], wishes: list[Wish], machines: Sequence[Machine]) -> Layout:
    """Nodes are taken in the order given, so with the oldest first a new node changes no share."""
    stock = _Stock(report, machines, wishes)
    if report.errors:
        # Whole nodes can be small ones, which leaves more for the shares that count GPUs.
        thrifty = _Stock(Report(report.locate), sorted(machines, key=lambda machine: machine.gpus), wishes)
        if thrifty.report.errors:
            report.stop_if_wrong()
        stock = thrifty
    heir = None if any(wish.vc == DEFAULT_VC for wish in wishes) else DEFAULT_VC
    rest = [Piece(machine, gpus, heir) for machine, gpus in stock.left.items() if gpus]
    return Layout.of_pieces(stock.pieces + rest, names)


class _Stock:
    def __init__(self, report: Report, machines: Sequence[Machine], wishes: list[Wish]) -> None:
        self.report = report
        self.left = {machine: machine.gpus for machine in machines if machine.gpus}
        self.pieces: list[Piece] = []
        # The most particular requests choose first: named hosts, then whole nodes, then the most GPUs.
        for wish in sorted(wishes, key=lambda wish: (not wish.host, not wish.nodes, -wish.gpus)):
            if wish.nodes or wish.gpus:
                self._serve(wish)

    def _serve(self, wish: Wish) -> None:
        machines = self._candidates(wish)
        whole = [machine for machine in machines if self.left[machine] == machine.gpus]
        gpus = sum(self.left[machine] for machine in machines)
        if len(whole) < wish.nodes or gpus < wish.gpus:
            if machines:
                left = f"{len(whole)} whole node(s)" if wish.nodes else f"{gpus} GPU(s)"
                self._refuse(wish, f"the other shares leave only {left} of that kind. Lower a share, or add nodes.")
            return
        for machine in whole[: wish.nodes]:
            self._cut(wish, machine, machine.gpus)
        wanted = wish.gpus
        while wanted:
            enough = [machine for machine in machines if self.left[machine] >= wanted]
            machine = min(enough, key=self.left.__getitem__) if enough else max(machines, key=self.left.__getitem__)
            wanted -= self._cut(wish, machine, min(wanted, self.left[machine]))

    def _cut(self, wish: Wish, machine: Machine, gpus: int) -> int:
        self.left[machine] -= gpus
        self.pieces.append(Piece(machine, gpus, wish.vc, fixed=bool(wish.host), pin=wish.host * wish.pinned))
        return gpus

    def _candidates(self, wish: Wish) -> list[Machine]:
        machines = [machine for machine in self.left if wish.host in ("", machine.name)]
        known = sorted({machine.model for machine in machines})
        models = [wish.model] if wish.model in known else [m for m in known if wish.model.lower() in m.lower()]
        if len(models) == 1:
            return [machine for machine in machines if machine.model == models[0]]
        if not self.left:
            self._refuse(wish, "no node advertises an NVIDIA GPU. Check the drivers, or remove the share.")
        elif not machines:
            self._refuse(wish, f"no GPU node has that name. {choices(wish.host, (m.name for m in self.left))}")
        elif models:
            self._refuse(wish, f"that could be {' or '.join(models)}. Say which, as in `2 nodes of {models[0]}`.")
        else:
            self._refuse(wish, f"there is no such GPU model. {choices(wish.model, known)}")
        return []

    def _refuse(self, wish: Wish, why: str) -> None:
        self.report.error(wish.where, f"{wish.vc} asks for {wish.text}, but {why}")
