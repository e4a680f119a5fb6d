"""The apt module can use only the host's own sources, which a firewalled host cannot reach and we must not edit."""

import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: bundled_packages
short_description: Install missing packages from the bundle's repository alone
options:
  names:
    description: With A|B, A is installed unless either is there. With A>=VERSION, an older A is upgraded.
    type: list
    elements: str
    required: true
  repository: {description: A flat apt repository on the host., type: path, required: true}
  wait_seconds: {description: How long another apt may hold the lock., type: int, default: 120}
"""


def installed(module: AnsibleModule, wanted: list[str]) -> set[str]:
    least = {name: version for name, _, version in (entry.partition(">=") for entry in wanted)}
    query = ["dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Status}\n", *least]
    lines = module.run_command(query, expand_user_and_vars=False)[1].splitlines()
    versions = dict(line.split()[:2] for line in lines if line.endswith(" installed"))

    def suffices(name: str) -> bool:
        compare = ["dpkg", "--compare-versions", versions.get(name, ""), "ge", least[name]]
        return name in versions and (not least[name] or module.run_command(compare)[0] == 0)

    return {entry for entry in wanted if suffices(entry.partition(">=")[0])}


def install(module: AnsibleModule, names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        Path(folder, "bundle.list").write_text(f"deb [trusted=yes] file:{module.params['repository']} ./\n")
        options = {
            "Dir::Etc::SourceList": f"{folder}/bundle.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": f"{folder}/lists",
            "Dir::Cache": folder,
            "APT::Sandbox::User": "root",
            "DPkg::Lock::Timeout": module.params["wait_seconds"],
            "DPkg::Options::": "--force-confold",
        }
        apt = ["apt-get", "--yes", *(f"-o{name}={value}" for name, value in options.items())]
        # After every install, Ubuntu's needrestart would restart services that are none of our business.
        quiet = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        # Finishes what an interrupted run left. If that fails, apt says why.
        module.run_command(["dpkg", "--configure", "--pending", "--force-confold"], environ_update=quiet)
        module.run_command([*apt, "update"], check_rc=True)
        command = [*apt, "install", "--fix-broken", "--no-install-recommends", "--no-remove", *names]
        module.run_command(command, check_rc=True, environ_update=quiet)


def main() -> None:
    module = AnsibleModule(
        {
            "names": {"type": "list", "elements": "str", "required": True},
            "repository": {"type": "path", "required": True},
            "wait_seconds": {"type": "int", "default": 120},
        },
        supports_check_mode=True,
    )
    choices = [name.split("|") for name in module.params["names"]]
    present = installed(module, [name for names in choices for name in names])
    missing = [names[0].partition(">=")[0] for names in choices if present.isdisjoint(names)]
    # dpkg's journal, which is empty unless it was killed.
    unfinished = any(Path("/var/lib/dpkg/updates").glob("[0-9]*"))
    if (missing or unfinished) and not module.check_mode:
        install(module, missing)
    module.exit_json(changed=bool(missing) or unfinished, installed=missing)


if __name__ == "__main__":
    main()
