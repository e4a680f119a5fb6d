"""Makes the PAI_* variables. Each task has an address of its own, so all tasks of a role have the same ports."""

import re
from itertools import count, islice

from jobkit.model.job import SSH_PORT
from jobkit.model.quantities import parse_quantity
from jobkit_formats.native import Role, Variable, role_name
from jobkit_formats.openpai.protocol import TaskRole


def host_name(spelt: str) -> str:
    """Return a role's name as it stands in the variables for hosts and ports, and as ssh takes it."""
    return re.sub("[^a-z0-9]", "", spelt.lower())


def ports(role: TaskRole) -> dict[str, list[int]]:
    free = count(SSH_PORT)
    wanted = {"ssh": 1, "http": 1} | {label: size for label, size in role.resource_per_instance.ports.items() if size}
    return {label: list(islice(free, size)) for label, size in wanted.items()}


def _joined(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


def _named(values: dict[str, str], for_each: str | None = None) -> dict[str, Variable]:
    return {
        f"PAI_{name}": Variable.model_validate({"value": value, "forEach": for_each}) for name, value in values.items()
    }


def for_the_job(given: dict[str, TaskRole], roles: dict[str, Role]) -> dict[str, Variable]:
    """Return the variables that every task gets. Both arguments use the file's names, and `roles` has the flags."""
    tasks = "{{" + " + ".join(f"{role_name(spelt)}.count" for spelt in given) + "}}"
    instances = [f"{{{{each {role_name(spelt)}}}}}{spelt}:{{{{index}}}}{{{{end}}}}" for spelt in given]
    variables = _named(
        {
            **dict.fromkeys(("JOB_NAME", "FRAMEWORK_NAME"), "{{user}}~{{name}}"),
            **dict.fromkeys(("USER_NAME", "USERNAME"), "{{user}}"),
            **dict.fromkeys(("TASK_ROLE_COUNT", "TASK_ROLES_NUM", "JOB_TASK_ROLE_COUNT"), str(len(given))),
            **dict.fromkeys(("TASK_ROLE_LIST", "JOB_TASK_ROLE_LIST"), ",".join(given)),
            **dict.fromkeys(("TASKS_NUM", "JOB_TASK_COUNT"), tasks),
            **dict.fromkeys(("CURRENT_TASK_ROLE_CURRENT_TASK_INDEX", "TASK_INDEX"), "{{index}}"),
            **dict.fromkeys(("CURRENT_CONTAINER_IP", "CONTAINER_HOST_IP"), "{{ip}}"),
            "VIRTUAL_CLUSTER": "{{vc}}",
            "TASK_ROLE_INSTANCES": ",".join(instances),
            "DEFAULT_FS_URI": "",
        }
    )
    for spelt, role in given.items():
        variables |= _about_a_role(spelt, role, roles[spelt])
    return variables


def _about_a_role(spelt: str, given: TaskRole, role: Role) -> dict[str, Variable]:
    name, own_ports, completion = role_name(spelt), ports(given), given.completion
    sizes = (role.gpus or 0, f"{parse_quantity(role.cpus).normalize():f}", int(parse_quantity(role.memory)) >> 20)
    variables = _named(
        {
            f"TASK_ROLE_TASK_COUNT_{spelt}": f"{{{{{name}.count}}}}",
            f"RESOURCE_{spelt}": ",".join(map(str, (*sizes, given.extra_container_options.shm_mb))),
            f"MIN_FAILED_TASK_COUNT_{spelt}": str(completion.min_failed_instances or 1),
            f"MIN_SUCCEEDED_TASK_COUNT_{spelt}": str(role.min_succeeded or completion.min_succeeded_instances),
        }
    )
    # OpenPAI has only the first spelling, but people expect the second.
    for host in dict.fromkeys((host_name(spelt), spelt)):
        hosts = f"{{{{each {name}}}}}{{{{ip}}}}:{own_ports['http'][0]}{{{{end}}}}"
        variables |= _named({f"TASK_ROLE_{host}_HOST_LIST": hosts})
        task = host + "_{{index}}"
        of_a_task = {f"HOST_IP_{task}": "{{ip}}"}
        for label, numbers in own_ports.items():
            of_a_task |= dict.fromkeys((f"PORT_LIST_{task}_{label}", f"{task}_{label}_PORT"), _joined(numbers))
        variables |= _named(of_a_task, for_each=name)
    return variables


def for_a_role(spelt: str, given: TaskRole) -> dict[str, Variable]:
    own = {label: _joined(numbers) for label, numbers in ports(given).items()}
    return _named(
        {
            "CURRENT_TASK_ROLE_NAME": spelt,
            **dict.fromkeys(("CURRENT_CONTAINER_PORT", "CONTAINER_HOST_PORT"), own["http"]),
            "CONTAINER_SSH_PORT": own["ssh"],
            "CONTAINER_HOST_PORT_LIST": "".join(f"{label}:{numbers};" for label, numbers in own.items()),
            **{f"CONTAINER_HOST_{label}_PORT_LIST": numbers for label, numbers in own.items()},
        }
    )
