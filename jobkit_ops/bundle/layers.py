"""The contents of each image layer. Every function fills an empty root folder."""

import shutil
import sys
import tempfile
from modulefinder import ModuleFinder
from pathlib import Path

from jobkit_ops import PROJECT
from jobkit_ops.bundle import conda, debian, pypi
from jobkit_ops.system import remove, run

CONDA = "opt/conda"
SITE_PACKAGES = f"{CONDA}/lib/python3.11/site-packages"
RUNTIME = "opt/jobkit/runtime"
SUPERVISOR = "jobkit_platform.supervisor"
PLATFORM_PACKAGES = ("jobkit", "jobkit_platform")
CLIENT_PACKAGES = ("jobkit", "jobkit_formats", "jobkit_slurm", "jobkit_transfer", "jobkit_ops.cells")
# These are on the path of every task's own Python, so nothing else may be put beside them.
TASK_PACKAGES = ("jobkit_task", "jobkit_workbench")
RUNTIME_LIBRARIES = (
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libm.so.6",
    "libgcc_s.so.1",
    "libexpat.so.1",
    "libz.so.1",
    "libtomcrypt.so.1",
    "libtommath.so.1",
    "libgmp.so.10",
    "libcrypt.so.1",
    *("libssl.so.3", "libcrypto.so.3", "libzstd.so.1", "libffi.so.8"),
    *("libacl.so.1", "libpopt.so.0", "liblz4.so.1", "libxxhash.so.0"),
)
# These are for the SSH server alone, which finds them in lib/ssh.
SSH_PACKAGES = ("asyncssh", "cryptography", "typing_extensions.py", "_cffi_backend.*.so")
EXTENSIONS = ("termios", "_asyncio", "_contextvars", "_ctypes", "_hashlib", "_queue", "_ssl", "resource")
ZIP_STANDARD_LIBRARY = """
import pathlib, sys, zipfile
with zipfile.PyZipFile(sys.argv[2], "w", optimize=2) as archive:
    library = pathlib.Path(sys.argv[1])
    (library / "sitecustomize.py").unlink()
    archive.writepy(library)
    for package in ("collections", "encodings", "importlib", "json", "pathlib", "re", "zipfile",
                    "asyncio", "concurrent", "ctypes", "email", "logging", "urllib"):
        archive.writepy(library / package)
"""


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def program(root: Path, source: Path) -> None:
    _copy(source, root / "usr/local/bin" / source.name)


def pause(root: Path, gathered: Path) -> None:
    with tempfile.TemporaryDirectory() as unpacked:
        debian.unpack(gathered, "supervisor", Path(unpacked))
        _copy(Path(unpacked, "usr/bin/busybox"), root / "busybox")


def iptables(root: Path, gathered: Path) -> None:
    debian.unpack(gathered, "iptables", root)
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            (root / f"usr/sbin/{family}{suffix}").symlink_to("xtables-nft-multi")


def python_environment(root: Path, name: str) -> None:
    prefix = root / CONDA
    conda.install(name, prefix, runs_at=f"/{CONDA}")
    if name == "platform":
        pypi.install(name, root / SITE_PACKAGES)
        (root / SITE_PACKAGES / "bin/py-spy").rename(prefix / "bin/py-spy")
    for unneeded in ("conda-meta", "share/man", "share/doc"):
        remove(prefix / unneeded)
    compile_python(prefix, prefix / "lib/python3.11", root)


def compile_python(prefix: Path, folder: Path, root: Path) -> None:
    """Containers cannot keep bytecode between runs. Hash-based files ignore the layer's fixed timestamps."""
    compile_all = (
        "import compileall, py_compile, re, sys; compileall.compile_dir(sys.argv[1], force=True, quiet=2, "
        "workers=0, stripdir=sys.argv[2], prependdir='/', rx=re.compile('/tests?/'), "
        "invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)"
    )
    run(prefix / "bin/python", "-I", "-B", "-c", compile_all, folder, root)


def packages(root: Path, name: str) -> None:
    """One of pins.toml's lists from PyPI, in a folder of its own. The image's other packages come first."""
    folder = root / "opt" / name
    pypi.install(name, folder)
    for unneeded in (*folder.glob("*/tests"), *folder.glob("*/*/tests"), folder / "tensorflow/include"):
        remove(unneeded)
    for script in folder.glob("bin/*"):
        if (text := script.read_bytes()).startswith(b"#!") and b"python" in text[:500]:
            script.write_bytes(f"#!/{CONDA}/bin/python\n".encode() + text.partition(b"\n")[2])
    if name != "adaptdl-sched":  # which has an image to itself, and older versions
        for own_numpy in folder.glob("numpy*"):
            remove(own_numpy)
        (root / SITE_PACKAGES).mkdir(parents=True)
        # Python reads these in the order of their names, and TensorFlow's shared packages must come last.
        (root / SITE_PACKAGES / f"{'z-' * (name == 'tensorflow')}{name}.pth").write_text(f"/opt/{name}\n")
    if name == "adaptdl":
        _copy(PROJECT / "jobkit_platform/adaptdl/compat.py", folder / "adaptdl/_compat.py")
        with (folder / "adaptdl/__init__.py").open("a") as package:
            package.write("\nfrom adaptdl._compat import fix_trainer\n\nfix_trainer()\n")
    with tempfile.TemporaryDirectory() as scratch:
        conda.install("platform", Path(scratch, "python"), runs_at=f"{scratch}/python")
        compile_python(Path(scratch, "python"), folder, root)


def portable_python(root: Path, gathered: Path) -> None:
    """Add an interpreter that brings its own loader and libc, so that the supervisor runs in any image."""
    runtime = root / RUNTIME
    with tempfile.TemporaryDirectory() as folder:
        usr = Path(folder, "usr")
        debian.unpack(gathered, "supervisor", Path(folder))
        _copy(usr / "bin/busybox", runtime / "bin/busybox")
        for name in ("sbin/dropbear", "bin/dbclient", "bin/dropbearkey", "bin/dropbearconvert", "bin/rsync", "bin/env"):
            _copy(usr / name, runtime / "bin" / Path(name).name)
        _copy(usr / "bin/python3.13", runtime / "bin/python")
        libraries = usr / "lib/x86_64-linux-gnu"
        for library in RUNTIME_LIBRARIES:
            _copy(libraries / library, runtime / "lib" / library)
        python = (libraries / RUNTIME_LIBRARIES[0], "--library-path", libraries, usr / "bin/python3.13")
        run(*python, "-ISc", ZIP_STANDARD_LIBRARY, usr / "lib/python3.13", runtime / "lib/python313.zip")
        for extension in (it for name in EXTENSIONS for it in usr.glob(f"lib/python3.13/lib-dynload/{name}.*")):
            _copy(extension, runtime / "lib/python3.13/lib-dynload" / extension.name)
        (runtime / "lib/ssh").mkdir()
        for package in (it for name in SSH_PACKAGES for it in usr.glob(f"lib/python3/dist-packages/{name}")):
            shutil.move(package, runtime / "lib/ssh")
        run(*python, "-IS", "-m", "compileall", "-qb", "-o2", "-s", root, runtime / "lib/ssh")
        for source in runtime.glob("lib/ssh/**/*.py"):
            source.unlink()


def _package_files(*names: str) -> set[Path]:
    """Return the files of whole packages, and the `__init__.py` of each package above them."""
    found = set()
    for folder in (Path(*name.split(".")) for name in names):
        found |= {path for path in (PROJECT / folder).rglob("[!.]*") if path.is_file() and path.suffix != ".pyc"}
        found |= {PROJECT / parent / "__init__.py" for parent in folder.parents[:-1]}
    return found


def _imported_files(module: str) -> set[Path]:
    """Return the files of a module and of all that it imports, apart from the standard library."""
    finder = ModuleFinder([str(PROJECT)], excludes=list(sys.stdlib_module_names))
    finder.import_hook(module)
    return {Path(vars(found)["__file__"]) for found in finder.modules.values()}


def _placed(folder: str, files: set[Path]) -> dict[str, Path]:
    return {f"{folder}/{file.relative_to(PROJECT)}": file for file in files}


def platform_sources() -> dict[str, Path]:
    """Return the source of each file in the platform's code layer, by its place in the image."""
    return {
        **_placed(SITE_PACKAGES, _package_files(*PLATFORM_PACKAGES)),
        **_placed(RUNTIME, _package_files(SUPERVISOR) | _imported_files(f"{SUPERVISOR}.__main__")),
        **_placed(f"{RUNTIME}/python", _package_files(*TASK_PACKAGES)),
        # Running pods and released clients look for the script at this place.
        f"{RUNTIME}/supervisor/start.sh": PROJECT.joinpath(*SUPERVISOR.split("."), "start.sh"),
    }


def platform_code(root: Path) -> None:
    for place, source in platform_sources().items():
        _copy(source, root / place)


def client_sources() -> dict[str, Path]:
    return _placed(SITE_PACKAGES, _package_files(*CLIENT_PACKAGES))


def client_code(root: Path) -> None:
    for place, source in client_sources().items():
        _copy(source, root / place)
    (command := root / CONDA / "bin/jobkit").parent.mkdir()
    command.write_text(f"#!/{CONDA}/bin/python\nfrom jobkit.cli.main import main\n\nmain()\n")
    command.chmod(0o755)
