"""Describes the Python that runs it. The text of this file is run inside a user's image, on Python 3.8 or newer."""

import json
import os
import platform
import site
import sys
import sysconfig
from contextlib import suppress
from importlib import metadata


def main() -> None:
    distributions = []
    # Debian's Python has several site folders, and an old virtualenv's cannot list them.
    sites = getattr(site, "getsitepackages", lambda: [sysconfig.get_path("purelib")])()
    for distribution in metadata.distributions():
        with suppress(Exception):  # a damaged one counts as absent
            about = distribution.metadata
            distributions.append([about["Name"].strip(), about["Version"].strip(), distribution.requires or []])
            sites.append(str(distribution.locate_file("")))
    glibc = None
    with suppress(OSError, ValueError, AttributeError):
        glibc = int(str(os.confstr("CS_GNU_LIBC_VERSION")).split(".")[1])
    sites = [folder for folder in dict.fromkeys(sites) if os.path.isabs(folder)]
    facts = {
        "executable": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "implementation": platform.python_implementation(),
        "glibc": glibc,
        "sites": sites,
        "search_path": os.environ.get("PATH", os.defpath),
        "distributions": distributions,
    }
    with open(sys.argv[1], "w") as answer:
        json.dump(facts, answer)


if __name__ == "__main__":
    main()
