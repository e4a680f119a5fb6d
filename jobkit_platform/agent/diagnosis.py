"""Tells the hardware's faults from programs' own, by the kernel's log and the driver's readings."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from jobkit.model.health import Card, Fault, Response
from jobkit_platform.agent import xids
from jobkit_platform.agent.driver import Driver, State
from jobkit_platform.agent.kernel_log import Xid, bus_address
from jobkit_platform.agent.xids import Meaning

# These count the driver's readings. Without persistence mode, its first answer takes long.
HUNG_READINGS, FIRST_ANSWER_READINGS, MISSED_READINGS = 24, 60, 2
# What the log held for longer than this when the agent started has been dealt with.
OLD_NEWS_SECONDS = 600
# A card is suspected if this many tasks, of this many users, have had a program's error on it within that time.
SUSPICIOUS_TASKS, SUSPICIOUS_USERS, SUSPICION_SECONDS = 3, 2, 86400
# A hot card slows down and speeds up all the time, and the operator should hear of that once.
SLOWDOWN_SECONDS = 3600
OBSERVE = "Test it when it is idle."


class Diagnosis:
    """Only one thread may use it."""

    def __init__(self, driver: Driver, boot: str, seconds: float) -> None:
        """`boot` tells this boot's faults from another's. `seconds` pass between the driver's readings."""
        self._driver, self._boot, self._seconds = driver, boot[:8], seconds
        self._oldest = time.monotonic() - OLD_NEWS_SECONDS
        # This has every card that the driver has shown, and the number of the last answer in which it did.
        self._known: dict[str, tuple[Card, int]] = {}
        self._errors: dict[tuple[tuple[int, ...], int], tuple[Xid, Meaning, float]] = {}
        self._last_codes: dict[tuple[int, ...], int] = {}
        # Card -> the namespace and the pod that had a program's error on it -> when.
        self._blamed: defaultdict[str, dict[tuple[str, str], float]] = defaultdict(dict)
        self._slowed_at: dict[str, float] = {}
        self._states: dict[str, Fault] = {}

    def cards(self) -> list[Card]:
        """Return the cards whose readings are current."""
        driver = self._driver.state
        if time.monotonic() > driver.answered_at + (MISSED_READINGS + 1) * self._seconds:
            return []
        return [replace(it, last_xid=self._last_codes.get(bus_address(it.bus), 0)) for it in driver.answer.cards]

    def hear(self, xid: Xid, holders: dict[str, tuple[str, str]]) -> None:
        """`holders` has the namespace and the pod of the task on each card."""
        if xid.seconds_since_boot < self._oldest:
            return
        self._last_codes[xid.bus] = xid.code
        if meaning := xids.meaning(xid):
            self._errors[xid.bus, xid.code] = xid, meaning, time.time()
        elif xid.code in xids.PROGRAMS_OWN and (card := self._at(xid.bus)) and card.uuid in holders:
            self._blamed[card.uuid][holders[card.uuid]] = time.monotonic()

    def faults(self) -> list[Fault]:
        driver = self._driver.state
        self._known |= {card.uuid: (card, driver.answers) for card in driver.answer.cards}
        # A state keeps the time at which it was first seen.
        states = (*self._of_driver(driver), *self._of_cards(driver))
        self._states = {it.id: self._states.get(it.id, it) for it in states}
        return [*self._of_log(driver), *self._states.values()]

    def _at(self, bus: tuple[int, ...]) -> Card | None:
        return next((card for card, _ in self._known.values() if bus_address(card.bus) == bus), None)

    def _of_log(self, driver: State) -> Iterator[Fault]:
        for xid, meaning, when in self._errors.values():
            card, response = self._at(xid.bus), meaning.response
            if not card and response != Response.NODE and not self._known and not driver.error:
                continue  # The driver has yet to say which card that is.
            if not card and response == Response.CARD:
                response = Response.NODE
            where = _name(card) if card else "The device at {:04x}:{:02x}:{:02x}".format(*xid.bus)
            message = f"{where} reported {'S' * xid.is_of_switch}Xid {xid.code}: {meaning.words}."
            yield Fault(f"{self._boot}/{xid.number}", response, message, meaning.fix, when, card.uuid if card else "")

    def _state(self, kind: str, response: Response, message: str, fix: str, card: str = "") -> Fault:
        # A driver that answers again was only stalled.
        passes = response == Response.SUSPECT or kind in ("hung", "failed")
        return Fault(f"{self._boot}/{card}/{kind}", response, message, fix, time.time(), card, True, passes)

    def _of_driver(self, driver: State) -> Iterator[Fault]:
        now, patience = time.monotonic(), (HUNG_READINGS if driver.answers else FIRST_ANSWER_READINGS) * self._seconds
        if driver.asked_at and now > driver.asked_at + patience:
            yield self._state(
                "hung", Response.NODE, f"NVIDIA's driver has not answered for {patience:g} s.", xids.REBOOT
            )
        elif driver.error and self._known and now > driver.answered_at + patience:
            yield self._state("failed", Response.NODE, f"NVIDIA's driver fails: {driver.error}.", xids.REBOOT)
        elif driver.answers >= MISSED_READINGS and driver.answer.count > len(self._known):
            message = f"Only {len(self._known)} of its {driver.answer.count} GPUs answer."
            yield self._state("missing", Response.NODE, message, xids.POWER_CYCLE)

    def _of_cards(self, driver: State) -> Iterator[Fault]:
        for uuid, (card, seen_in) in self._known.items():
            errors, found = card.uncorrectable_errors, []
            if card.is_slowed:
                self._slowed_at[uuid] = time.monotonic()
            if driver.answers >= seen_in + MISSED_READINGS:
                found.append(("gone", Response.NODE, "no longer answers", xids.POWER_CYCLE))
            if card.needs_reset:
                found.append(("reset", Response.CARD, "needs a reset", xids.RESET))
            if errors:
                words = f"has had {errors} uncorrectable memory error(s)"
                found.append((f"memory-{errors}", Response.CARD, words, xids.RESET))
            if card.repair_failed:
                found.append(("worn", Response.CARD, "has more faulty memory than it can replace", xids.REPLACE))
            if card.repair_pending:
                found.append(("repair", Response.RETIRE, "has faulty memory that waits to be replaced", xids.RESET))
            if time.monotonic() < self._slowed_at.get(uuid, -math.inf) + SLOWDOWN_SECONDS:
                found.append(("slowed", Response.SUSPECT, "slows itself down", "Check its cooling and its power."))
            if self._is_often_blamed(uuid):
                found.append(("programs", Response.SUSPECT, "has crashed the programs of several users", OBSERVE))
            for kind, response, words, fix in found:
                yield self._state(kind, response, f"{_name(card)} {words}.", fix, uuid)

    def _is_often_blamed(self, uuid: str) -> bool:
        oldest = time.monotonic() - SUSPICION_SECONDS
        tasks = self._blamed[uuid] = {task: when for task, when in self._blamed[uuid].items() if when > oldest}
        return len(tasks) >= SUSPICIOUS_TASKS and len({namespace for namespace, _ in tasks}) >= SUSPICIOUS_USERS


def _name(card: Card) -> str:
    return f"GPU {card.index} ({card.uuid})"
