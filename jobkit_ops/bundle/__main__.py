"""python -m jobkit_ops.bundle {build,verify,pack,unpack,tools,lock}"""

import argparse
import json
from pathlib import Path

from jobkit_ops import FROM_WHEEL, PROJECT
from jobkit_ops.bundle import assemble, carry, conda, debian, manifest, mirrors, packages_source, pypi
from jobkit_ops.bundle.pins import LOCK_FILE, PINS, cache_dir
from jobkit_ops.system import exit_on_error, locked, say

DEFAULTS = assemble.Choices()


def build(given: argparse.Namespace) -> None:
    mirrors.configure(given.mirror, given.proxy)
    options = {
        "source": given.source,
        "kubernetes": given.kubernetes and given.kubernetes.removeprefix("v"),
        "systems": given.os and tuple(given.os),
        "nvidia": given.nvidia,
        "cuda": given.cuda,
        "tensorflow": given.tensorflow,
        "images": given.image and tuple(given.image),
    }
    named = {name: value for name, value in options.items() if value is not None}
    choices = assemble.Choices.beside(given.folder, named, given.fresh)
    say(f"bundle: {choices}")
    with locked(cache_dir() / "lock"):
        assemble.build(given.folder, choices)
    say("bundle: ready")


def verify(given: argparse.Namespace) -> None:
    say(f"bundle: {len(manifest.verify(given.folder)['files'])} files are intact")


def pack(given: argparse.Namespace) -> None:
    print(f"{carry.pack(given.folder, given.file.resolve())}  {given.file}")


def unpack(given: argparse.Namespace) -> None:
    carry.unpack(given.file.resolve(), given.folder)
    verify(given)


def tools(_: argparse.Namespace) -> None:
    with locked(cache_dir() / "lock"):
        print(packages_source.tools())


def lock(_: argparse.Namespace) -> None:
    resolved = {
        "conda": {name: conda.resolve(specs) for name, specs in PINS["conda"].items()},
        "pypi": {name: pypi.resolve(name, specs) for name, specs in PINS["pypi"].items()},
    }
    LOCK_FILE.write_text(json.dumps(resolved, indent=1) + "\n")


ACTIONS = {
    build: "gather everything that hosts need",
    verify: "check every file against the manifest",
    pack: "write the bundle as one file, and print its checksum",
    unpack: "check such a file, and make it the bundle",
    tools: "print a folder that holds kubectl and helm",
    lock: "resolve pins.toml again",
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m jobkit_ops.bundle", description="Manage the bundle.")
    actions, parsers = top.add_subparsers(required=True, metavar="ACTION"), {}
    for action, summary in ACTIONS.items():
        parsers[action] = actions.add_parser(action.__name__, help=summary, description=summary)
        parsers[action].set_defaults(action=action)
    for action in (build, verify, pack, unpack):
        parsers[action].add_argument(
            "--folder",
            type=lambda text: Path(text).resolve(),
            default=PROJECT / ".bundle",
            required=FROM_WHEEL,
            help="in a clone, by default .bundle",
        )
    for action in (pack, unpack):
        parsers[action].add_argument("file", type=Path)
    option = parsers[build].add_argument
    option("--source", choices=assemble.SOURCES, help=f"default: {DEFAULTS.source}")
    option("--kubernetes", metavar="VERSION", help=f"default: {DEFAULTS.kubernetes}")
    option("--os", action="append", choices=debian.RELEASES, help=f"once for each; default: {debian.DEFAULT_RELEASE}")
    option("--nvidia", action=argparse.BooleanOptionalAction, help="what GPU hosts need; default: with upstream")
    option("--cuda", action=argparse.BooleanOptionalAction, help="PyTorch for GPUs; default: with --nvidia")
    option("--tensorflow", action=argparse.BooleanOptionalAction, help="to serve SavedModels; default: with upstream")
    option("--image", action="append", metavar="HOST/REPOSITORY:TAG", help="one more for the registry")
    option("--fresh", action="store_true", help="do not keep the options that the bundle was built with")
    option("--mirror", action="append", default=[], metavar="NAME=URL", help="fetch a site's files from elsewhere")
    option("--proxy", metavar="URL", help="an HTTP proxy for every download")
    return top


def main() -> None:
    given = parser().parse_args()
    given.action(given)


exit_on_error(main)
