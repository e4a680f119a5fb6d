"""lookup('package_dir', NAME): the folder of a Python package, in a clone or in an installed wheel."""

from importlib.resources import files

from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None) -> list[str]:
        return [str(files(name)) for name in terms]
