"""Works out what runtime plugins, and prerequisites that are plugins, add to one role."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from jobkit.text import suggestion
from jobkit_formats.documents import Location
from jobkit_formats.openpai import protocol
from jobkit_formats.schema import Model, Source

PREFIX = "com.microsoft.pai.runtimeplugin."
PLUGINS = ("ssh", "tensorboard", "cmd", "git", "teamwise_storage")
TENSORBOARD = """\
if [ "$PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX" = 0 ]; then
  if ! command -v tensorboard >/dev/null; then
    echo "jobkit: the image has no tensorboard, so the job runs without it" >&2
  elif tensorboard --help | grep -- --logdir_spec >/dev/null; then
    tensorboard --logdir_spec={folders} --port={port} --host=0.0.0.0 &
  else
    tensorboard --logdir={folders} --port={port} --host=0.0.0.0 &
  fi
fi"""


@dataclass
class Additions:
    source: Source
    fill: Callable[[str, Location], str]
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    storages: list[protocol.Storage] = field(default_factory=list)
    default_storages: bool = False
    ports: list[int] = field(default_factory=list)
    ssh: bool = False
    barrier: bool = False
    ssh_keys: list[str] = field(default_factory=list)

    def add_plugin(self, plugin: protocol.Plugin, at: Location, in_first_role: bool) -> None:
        def parameters(model: type[Model]) -> Model:
            filled = _filled(plugin.parameters, lambda text: self.fill(text, at))
            return self.source.part((*at, "parameters"), filled).parse(model)

        match plugin.plugin.removeprefix(PREFIX):
            case "ssh":
                self._ssh(parameters(protocol.SshParameters), at)
            case "tensorboard":
                board = parameters(protocol.TensorBoardParameters)
                folders = shlex.quote(",".join(f"{name}:{path}" for name, path in board.logdir.items()))
                if in_first_role:
                    self.before.append(TENSORBOARD.format(folders=folders, port=board.port))
                    self.ports.append(board.port)
            case "cmd":
                self._commands(parameters(protocol.CommandParameters), plugin.failure_policy)
            case "git":
                git = parameters(protocol.GitParameters)
                places = shlex.join(filter(None, [git.repo_uri, git.clone_dir]))
                self.before.append(_step([" ".join(["git clone", *git.options, "--", places])], plugin.failure_policy))
            case "teamwise_storage":
                names = parameters(protocol.StorageParameters).storage_config_names
                if (self.source.content.get("extras") or {}).get("storages") is None:
                    self.storages += [protocol.Storage(name=name) for name in names]
                    self.default_storages |= not names
            case _ if plugin.failure_policy == "ignore":
                self.source.warn(at, f"the plugin {plugin.plugin[:60]} is ignored: jobkit does not have it.")
            case _:
                advice = suggestion(plugin.plugin, PLUGINS, "plugins")
                raise self.source.error(at, f"jobkit does not have the plugin {plugin.plugin[:60]!r}. {advice}")

    def add_prerequisite(self, plugin: str, at: Location) -> None:
        if plugin.removeprefix(PREFIX) == "cmd":
            given = self.source.parse(protocol.CommandPrerequisite, at)
            self._commands(given, given.failure_policy, lambda text: self.fill(text, at))
        elif plugin.removeprefix(PREFIX) == "storage":
            storage = self.source.parse(protocol.StoragePrerequisite, at)
            self.storages.append(
                protocol.Storage.model_construct(name=storage.storage_name, mount_path=storage.mount_path)
            )
        else:
            message = f"jobkit does not have the plugin {plugin[:80]!r}. A prerequisite can use cmd or storage."
            raise self.source.error((*at, "plugin"), message)

    def _ssh(self, given: protocol.SshParameters, at: Location) -> None:
        keys = [line.strip() for line in given.userssh.value.splitlines() if line.strip()]
        if given.userssh.type == "system" or "{{secret " in given.userssh.value:
            self.source.ignore((*at, "parameters", "userssh"), "write the public key itself, or use `jobkit exec`")
            keys = []
        self.ssh |= given.jobssh
        self.barrier |= given.sshbarrier
        self.ssh_keys += keys

    def _commands(self, given: protocol.CommandParameters, policy: str, fill: Callable[[str], str] = str) -> None:
        for steps, event, own in (
            (self.before, "taskStarts", given.pre_commands),
            (self.after, "taskSucceeds", given.post_commands),
        ):
            called = [
                command for callback in given.callbacks if callback.event == event for command in callback.commands
            ]
            if commands := [fill(command).strip() for command in (*own, *called)]:
                steps.append(_step(commands, policy))


def _step(commands: list[str], policy: str) -> str:
    """A plugin's commands have a shell of their own. Under `||`, bash would not stop at their first failure."""
    step = "\n".join(["(", "set -e +u", *commands, ")"])
    return step if policy == "fail" else f"set +e\n{step}\nset -e"


def _filled(content: object, fill: Callable[[str], str]) -> object:
    if isinstance(content, dict):
        return {key: _filled(value, fill) for key, value in content.items()}
    if isinstance(content, list):
        return [_filled(item, fill) for item in content]
    return fill(content) if isinstance(content, str) else content
