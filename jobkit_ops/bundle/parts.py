"""What a source contributes to a bundle."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jobkit_ops.bundle.oci import Image


@dataclass
class Parts:
    programs: dict[str, Path] = field(default_factory=dict)
    images: dict[str, Image] = field(default_factory=dict)
    # These folders hold packages/, a flat apt repository, and versions.json.
    repositories: dict[str, Path] = field(default_factory=dict)
    # Each file from upstream has the checksum that upstream published for it.
    downloads: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: "Parts") -> "Parts":
        return Parts(**{name: own | getattr(other, name) for name, own in vars(self).items()})

    def fingerprint(self) -> list[Any]:
        """Return a value that changes whenever a part does. The cache names each folder after its inputs."""
        return [
            {name: f"{path.parent.name}/{path.name}" for name, path in (self.programs | self.repositories).items()},
            {name: [image.tag, image.settings.decode(), image.facts] for name, image in self.images.items()},
            self.downloads,
        ]
