"""Lets the roles name Debian 13's packages on every system. The module of the same name has the options."""

from typing import Any

from ansible.plugins.action import ActionBase

from jobkit_ops import systems


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)

        def execute(module: str, **arguments: Any) -> dict[str, Any]:
            return dict(self._execute_module(module, arguments, task_vars=task_vars))

        facts = (task_vars or {}).get("ansible_facts", {})
        if self._task.delegate_to or "jobkit_survey" not in facts:
            surveyed = execute("host_survey")
            if surveyed.get("failed"):
                return surveyed
            facts = surveyed["ansible_facts"]
        release = facts["jobkit_survey"]["release"]
        names = systems.package_names(self._task.args["names"], release)
        if (systems.settings(release) or {}).get("packages_from") == "dnf":
            return execute("ansible.legacy.dnf", name=[name.replace(">=", " >= ") for name in names])
        wait = self._templar.resolve_variable_expression("cluster_wait_seconds")
        return execute("bundled_packages", **{"wait_seconds": wait, **self._task.args, "names": names})
