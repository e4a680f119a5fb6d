"""Sets XFS project quotas. The stock module needs each folder numbered by hand, and takes a task for each."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: folder_quotas
short_description: Make each folder an XFS project, and limit what it may hold
options:
  parent: {description: The folder that holds them., type: path, required: true}
  limits: {description: "Each folder's name and its limit in bytes, or 0 for none.", type: dict, required: true}
"""
FS_IOC_FSGETXATTR, FSXATTR = 0x801C581F, struct.Struct("5I8x")
# Lower numbers are left to the operator's own projects.
FIRST_PROJECT = 100_000
# It is set last, so a run that was interrupted, or a folder that was copied, is counted again.
COUNTED = "trusted.jobkit.project"


def project_of(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return int(FSXATTR.unpack(fcntl.ioctl(descriptor, FS_IOC_FSGETXATTR, bytes(FSXATTR.size)))[3])
    finally:
        os.close(descriptor)


def counted_project(folder: Path) -> int:
    """Return the project to which all of the folder belongs, or 0."""
    try:
        marked = int(os.getxattr(folder, COUNTED))
    except OSError as error:
        if error.errno != errno.ENODATA:
            raise
        return 0
    return marked if marked == project_of(folder) else 0


class Quotas:
    def __init__(self, module: AnsibleModule, mount: str) -> None:
        self._module, self._mount = module, mount
        rows = [line.split() for line in self._run("report -p -b -n -N").splitlines() if line.startswith("#")]
        self._limits_kib = {int(row[0][1:]): int(row[3]) for row in rows}

    def _run(self, command: str, folder: Path | None = None) -> str:
        words = ["xfs_quota", "-x", "-c", command, self._mount]
        code, output, errors = self._module.run_command(words, cwd=folder and str(folder))
        if code:
            self._module.fail_json(msg=f"xfs_quota could not {command}: {errors or output}")
        return str(output)

    def _count(self, folder: Path) -> int:
        project = max([FIRST_PROJECT, *self._limits_kib]) + 1
        self._limits_kib[project] = 0
        # xfs_quota splits its command at spaces, and the path may have some.
        self._run(f"project -s -p . {project}", folder)
        os.setxattr(folder, COUNTED, b"%d" % project)
        return project

    def limit(self, folder: Path, size: int) -> bool:
        """Return whether anything had to change."""
        project, kib = counted_project(folder), -(-size // 2**20) * 2**10
        if project and self._limits_kib.get(project, 0) == kib:
            return False
        if not self._module.check_mode:
            self._run(f"limit -p bhard={kib}k {project or self._count(folder)}")
        return True


def main() -> None:
    module = AnsibleModule(
        {"parent": {"type": "path", "required": True}, "limits": {"type": "dict", "required": True}},
        supports_check_mode=True,
    )
    parent, limits = Path(module.params["parent"]), module.params["limits"]

    def mounted(column: str) -> str:
        query = ["findmnt", "--noheadings", "--first-only", "--direction=backward", f"--output={column}"]
        return str(module.run_command([*query, "--target", str(parent)], check_rc=True)[1].strip())

    if mounted("FSTYPE") != "xfs" or "prjquota" not in mounted("OPTIONS").split(","):
        if any(limits.values()):
            module.fail_json(
                msg=f"Quotas need XFS that was mounted with prjquota, and {parent} is on {mounted('FSTYPE')} without "
                "that. See 'Quotas' in docs/storage.md, or take the quotas out of the inventory."
            )
        module.exit_json(changed=False)
    quotas = Quotas(module, mounted("TARGET"))
    present = {name: size for name, size in limits.items() if (parent / name).is_dir()}
    changed = [name for name, size in present.items() if quotas.limit(parent / name, int(size))]
    module.exit_json(changed=bool(changed), folders=changed)


if __name__ == "__main__":
    main()
