"""What each error of NVIDIA's driver means, and what to do about it. docs/gpu-health.md has the same table."""

import re
from typing import NamedTuple

from jobkit.model.health import Response
from jobkit_platform.agent.kernel_log import Xid

RESET = "Reset the card, or reboot the host."
REPLACE = "The card probably has to be replaced."
POWER_CYCLE = "Turn the host's power off and on. If it happens again, check the card's seat, cables and cooling."
REBOOT = "Reboot the host."


class Meaning(NamedTuple):
    response: Response
    words: str
    fix: str


PROGRAMS_OWN, HARMLESS = (13, 31, 43, 45), (68, 109)
KNOWN = {
    63: Meaning(Response.RETIRE, "a row of its memory waits to be replaced by a spare", RESET),
    92: Meaning(Response.RETIRE, "its memory has had many corrected errors", RESET),
    94: Meaning(Response.CARD, "an uncorrectable memory error, which ended one process", RESET),
    48: Meaning(Response.CARD, "an uncorrectable memory error", RESET),
    95: Meaning(Response.CARD, "an uncorrectable memory error that could not be confined", RESET),
    64: Meaning(Response.CARD, "a faulty row of its memory could not be replaced", REPLACE),
    62: Meaning(Response.CARD, "one of its controllers has halted", RESET),
    119: Meaning(Response.CARD, "its firmware does not answer", RESET),
    120: Meaning(Response.CARD, "its firmware has failed", RESET),
    74: Meaning(Response.NODE, "an NVLink error, which may only echo a neighbour's fault", REBOOT),
    79: Meaning(Response.NODE, "it has left the PCIe bus", POWER_CYCLE),
}
# NVIDIA's device plugin withdraws the card for these too, so the operator has to learn why.
UNKNOWN = Meaning(Response.RETIRE, "an error that NVIDIA's catalogue of Xids explains", RESET)
# From driver 565 on, this error carries the driver's own verdict.
VERDICT = 154
VERDICTS = {
    1: Meaning(Response.CARD, "the driver asks for a reset", RESET),
    2: Meaning(Response.NODE, "the driver asks for a reboot", REBOOT),
    3: Meaning(Response.NODE, "the driver asks that traffic between the cards stop", REBOOT),
    4: Meaning(Response.RETIRE, "the driver asks for a reset once the card is idle", RESET),
}
SWITCH = Meaning(Response.NODE, "a fatal error of an NVSwitch", REBOOT)


def meaning(xid: Xid) -> Meaning | None:
    """Return None if the error is no fault of the hardware."""
    if xid.is_of_switch:
        return SWITCH if xid.text.startswith("Fatal") else None
    if xid.code == VERDICT and (actions := re.findall(r"0x([0-9a-f]+) \(", xid.text)):
        return VERDICTS.get(action, UNKNOWN) if (action := int(actions[-1], 16)) else None
    return None if xid.code in (*PROGRAMS_OWN, *HARMLESS) else KNOWN.get(xid.code, UNKNOWN)
