"""Recognises common failures in the end of a task's log, where a launcher's own report often buries them."""

import re

# The keys are the names under which jobkit.model.advice explains each cause.
SIGNS = {
    "GpuMemory": r"CUDA out of memory|CUDA error: out of memory",
    "NoCuda": (
        r"Torch not compiled with CUDA enabled|NVIDIA driver on your system is too old|no kernel image is available"
    ),
    "NoFabric": r"Error 802: system not yet initialized",
    "NoHub": (
        r"(?:couldn't connect to|Cannot reach) '?https://huggingface\.co|LocalEntryNotFoundError|OfflineModeIsEnabled"
        r"|Couldn't reach '\S+' on the Hub"
    ),
    "NoWandb": r"wandb\S*(?:CommError|UsageError)|wandb: (?:ERROR )?Network error",
    "NoIndex": r"Could not find a version that satisfies the requirement|Failed to fetch:? `?https?://\S+/simple/",
    "SharedFile": r"Read-only file system",
    "NoModule": r"ModuleNotFoundError: No module named",
    "NoInternet": r"Temporary failure in name resolution|Network is unreachable|[Cc]ould not resolve host",
}
# A program goes on from many such complaints, so only one near its end counts.
RECENT_LINES = 150


def find(tail: str, shares_files: bool = False) -> str | None:
    recent = "\n".join(tail.splitlines()[-RECENT_LINES:])
    found = (cause for cause, sign in SIGNS.items() if re.search(sign, recent))
    return next((cause for cause in found if shares_files or cause != "SharedFile"), None)
