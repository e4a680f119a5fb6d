"""lookup('chart', FOLDER): a Helm chart's files, as a mapping from path to text."""

from pathlib import Path

from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None) -> list[dict[str, str]]:
        return [
            {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}
            for folder in terms
        ]
