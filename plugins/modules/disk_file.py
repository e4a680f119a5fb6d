"""Sets room aside for a folder, as a file that holds a file system. No stock module sizes one, or knows when not to."""

import os
import shutil
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: disk_file
short_description: Make or grow FOLDER.disk, an XFS file system for a folder that would be on the system's own disk
description: It returns `file`, which is empty if the folder gets none, and the file system's `uuid`. It mounts nothing.
options:
  folder: {description: Where the file system will be mounted., type: path, required: true}
  gib: {description: "Its size, or auto. With 0, none is made.", type: str, required: true}
  setting: {description: The variable that gives the size. Messages name it., type: str, required: true}
  share: {description: The part of the spare room that auto takes., type: float, required: true}
  least_bytes: {description: The least that auto takes., type: int, default: 0}
"""
GIB = 2**30
# What auto never counts as spare. The kubelet evicts pods when less than 5 GiB is free.
SYSTEM_BYTES, LAST_BYTES = 12 * GIB, 6 * GIB
SYSTEM_FOLDERS = ("/", "/var/lib", "/var/lib/etcd")
LOOP_CONTROL = "/dev/loop-control"


def nearest_folder(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def is_on_system_disk(folder: Path) -> bool:
    return nearest_folder(folder).stat().st_dev in {nearest_folder(Path(own)).stat().st_dev for own in SYSTEM_FOLDERS}


def wanted_size(module: AnsibleModule, current: int, free: int) -> int:
    """Return the size in bytes. With auto, a file that exists grows only to the least."""
    gib, setting = module.params["gib"], module.params["setting"]
    if gib == "auto":
        share = 0 if current else int((free - SYSTEM_BYTES) * module.params["share"]) // GIB
        size = max(current, GIB * max(share, -(-module.params["least_bytes"] // GIB), 1))
    else:
        size = int(gib) * GIB or current
    if size < current:
        module.fail_json(msg=f"{setting} is {gib}, and the disk has {current // GIB} GiB. It can grow, but not shrink.")
    if size > current and size - current > free - LAST_BYTES:
        module.fail_json(
            msg=f"{module.params['folder']} needs {(size - current) // GIB} GiB more, and only {free // GIB} GiB is "
            f"free, of which the system needs {LAST_BYTES // GIB}. Free some space, or set {setting} lower."
        )
    return int(size)


def obstacle(folder: Path) -> str:
    if folder.exists() and any(folder.iterdir()):
        return "it already holds files"
    return "" if os.path.exists(LOOP_CONTROL) else "this host has no loop devices"


def reserve(module: AnsibleModule, file: Path, size: int) -> None:
    """Every block is taken now. A write must not fail later because something else has filled the disk beneath."""
    file.touch(mode=0o600)
    module.run_command(["fallocate", f"--length={size}", str(file)], check_rc=True)


def make(module: AnsibleModule, file: Path, size: int) -> None:
    scratch = file.with_name(f"{file.name}.partial")
    scratch.parent.mkdir(parents=True, exist_ok=True)
    reserve(module, scratch, size)
    # -K keeps the blocks that were just taken. Direct I/O needs sectors as large as those of the disk beneath.
    module.run_command(["mkfs.xfs", "-q", "-f", "-K", "-s", "size=4096", str(scratch)], check_rc=True)
    scratch.rename(file)


def fill(module: AnsibleModule, file: Path, folder: Path) -> bool:
    """Grow a mounted file system to its file's size, and return whether it had to."""
    devices = module.run_command(["losetup", "--noheadings", "--output=NAME", "--associated", str(file)])[1].split()
    if not devices or not os.path.ismount(folder):
        return False
    before = shutil.disk_usage(folder).total
    if not module.check_mode:
        module.run_command(["losetup", "--set-capacity", devices[0]], check_rc=True)
        module.run_command(["xfs_growfs", str(folder)], check_rc=True)
    return shutil.disk_usage(folder).total != before


def main() -> None:
    module = AnsibleModule(
        {
            "folder": {"type": "path", "required": True},
            "gib": {"type": "str", "required": True},
            "setting": {"type": "str", "required": True},
            "share": {"type": "float", "required": True},
            "least_bytes": {"type": "int", "default": 0},
        },
        supports_check_mode=True,
    )
    folder, gib, setting = Path(module.params["folder"]).resolve(), module.params["gib"], module.params["setting"]
    if gib != "auto" and not gib.isdecimal():
        module.fail_json(msg=f"{setting} is {gib}. Write auto, or a whole number of GiB.")
    file = folder.with_name(f"{folder.name}.disk")
    current = file.stat().st_size if file.exists() else 0
    if not current:
        if gib == "0" or not is_on_system_disk(folder):
            module.exit_json(changed=False, file="")
        if reason := obstacle(folder):
            module.warn(
                f"{folder} can fill the system's disk and so stop the cluster. It gets no disk file, because {reason}. "
                f"See 'A full disk' in docs/storage.md, or set {setting} to 0."
            )
            module.exit_json(changed=False, file="")
        if not module.check_mode:
            file.with_name(f"{file.name}.partial").unlink(missing_ok=True)
    size = wanted_size(module, current, shutil.disk_usage(nearest_folder(file.parent)).free)
    if module.check_mode and not current:
        module.exit_json(changed=True, file="")
    if size > current and not module.check_mode:
        (reserve if current else make)(module, file, size)
    grown = fill(module, file, folder)
    identity = module.run_command(["blkid", "--probe", "--match-tag=UUID", "--output=value", str(file)], check_rc=True)
    module.exit_json(changed=size > current or grown, file=str(file), uuid=identity[1].strip())


if __name__ == "__main__":
    main()
