"""lookup('folder_bytes', FOLDER): the size of all the files in a folder on the machine that runs Ansible."""

from pathlib import Path

from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None) -> list[int]:
        return [sum(path.stat().st_size for path in Path(folder).rglob("*")) for folder in terms]
