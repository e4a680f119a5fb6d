"""Reads a HiveD config's fields by type. A wrong field is reported, and a harmless stand-in is returned."""

import re
from collections.abc import Iterator
from typing import Any

from jobkit.text import closest
from jobkit_formats.documents import Location
from jobkit_ops.cells.report import Report

OLDER_NAMES = {"gpuTypes": "skuTypes", "reservationId": "pinnedCellId", "reservedCells": "pinnedCells"}
# This says where each key belongs. HiveD ignores a wrongly indented key, and with it a pin or a whole section.
HOMES = {
    **dict.fromkeys(["physicalCluster", "virtualClusters"], "at the top level"),
    **dict.fromkeys(["skuTypes", "cellTypes", "physicalCells"], "under physicalCluster"),
    **dict.fromkeys(["childCellType", "childCellNumber", "isNodeLevel"], "under an entry of cellTypes"),
    **dict.fromkeys(["cellAddress", "cellChildren"], "in a cell of physicalCells"),
    **dict.fromkeys(["virtualCells", "pinnedCells"], "directly under a virtual cluster's name"),
    "cellType": "in an item of physicalCells or virtualCells",
    "cellNumber": "in an item of virtualCells",
    "pinnedCellId": "in a cell of physicalCells, or an item of pinnedCells",
}


class Fields:
    def __init__(self, report: Report, value: Any, where: Location, known: tuple[str, ...] | None = None) -> None:
        """With `known`, the value has fixed keys. Without it, the keys are names that the author chose."""
        self.report, self.where = report, where
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        if value is not None and not isinstance(value, dict):
            report.error(where, "this must be a mapping of `key: value` lines. Check the indentation and dashes.")
            return
        for spelling, item in (value or {}).items():
            key = OLDER_NAMES.get(spelling) or str(spelling)
            if key in self._values:
                report.error((*where, spelling), f"{spelling} and {self._spellings[key]} are one setting. Keep one.")
            elif key in (known or ()) or (known is None and key not in HOMES):
                self._values[key], self._spellings[key] = item, spelling
            else:
                self._stray(spelling, key, known or ())

    def _stray(self, spelling: str, key: str, known: tuple[str, ...]) -> None:
        where = (*self.where, spelling)
        if key in HOMES:
            self.report.error(where, f"{spelling} would have no effect here. Indent it to stand {HOMES[key]}.")
        elif meant := closest(key, known, 0.75):
            self.report.error(where, f"there is no setting {spelling}. Did you mean {meant}?")
        else:
            self.report.warn(where, f"{spelling} is not a setting, and is ignored.")

    def at(self, key: str) -> Location:
        return (*self.where, self._spellings.get(key, key))

    def text(self, key: str, required: bool = False) -> str:
        value = self._values.get(key)
        if isinstance(value, dict | list):
            self.report.error(self.at(key), f"{key} must be a single value.")
            return ""
        if required and not value:
            self.report.error(self.at(key), f"{key} is missing. Add it.")
        return str(value or "").strip()

    def count(self, key: str, least: int = 0) -> int:
        text = self.text(key, required=True)
        if re.fullmatch(r"\+?[0-9]{1,7}(\.0+)?", text) and int(float(text)) >= least:
            return int(float(text))
        if text:
            self.report.error(self.at(key), f"{key} is {text}. Give a whole number of {least} or more.")
        return least

    def flag(self, key: str) -> bool:
        text = self.text(key).lower()
        if text not in ("true", "yes", "on", "y", "false", "no", "off", "n", ""):
            self.report.error(self.at(key), f"{key} is {text}. Write true or false.")
        return text in ("true", "yes", "on", "y")

    def record(self, key: str, *known: str) -> "Fields":
        return Fields(self.report, self._values.get(key), self.at(key), known)

    def table(self, key: str, *known: str) -> Iterator[tuple[str, "Fields"]]:
        names = Fields(self.report, self._values.get(key), self.at(key))
        return ((name, names.record(name, *known)) for name in names._values)

    def items(self, key: str, *known: str) -> list["Fields"]:
        value = self._values.get(key) or []
        if not isinstance(value, list):
            self.report.error(self.at(key), f"{key} must be a list. Start each item with a dash.")
            return []
        return [Fields(self.report, item, (*self.at(key), place), known) for place, item in enumerate(value)]
