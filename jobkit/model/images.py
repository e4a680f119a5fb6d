"""Image names, read as Docker reads them."""

import re
from dataclasses import dataclass

from jobkit.errors import InvalidJob

DEFAULT_HOST = "docker.io"
# The client puts the cluster's own images in the place of these names.
WORKBENCH, TENSORFLOW = "jobkit-workbench", "jobkit-tensorflow"
# In a job with GPUs, WORKBENCH means this one if the cluster has it.
WORKBENCH_CUDA = "jobkit-workbench-cuda"
_REFERENCE = re.compile(
    r"(?:(?P<host>localhost|[\w.-]+:\d+|[\w-]+(?:\.[\w-]+)+)/)?(?P<repository>[a-z0-9]+(?:[._/-]+[a-z0-9]+)*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?"
)


def is_same_image(one: str, other: str) -> bool:
    """Return whether they have the same name, whatever their digests."""
    return one.partition("@")[0] == other.partition("@")[0]


@dataclass(frozen=True)
class Reference:
    host: str
    repository: str
    version: str
    """A digest, or else a tag."""

    @classmethod
    def parse(cls, image: str) -> "Reference":
        match = _REFERENCE.fullmatch(image)
        if not match:
            raise InvalidJob(f"{image!r} is not an image name. Write [HOST/]REPOSITORY[:TAG] in lower case.")
        host, repository = match["host"] or DEFAULT_HOST, match["repository"]
        if host == DEFAULT_HOST and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, match["digest"] or match["tag"] or "latest")

    @property
    def url(self) -> str:
        """Of its registry, which for Docker's own has another name than its images do."""
        return f"https://registry-1.{self.host}" if self.host == DEFAULT_HOST else f"https://{self.host}"

    def pinned(self, digest: str) -> str:
        return f"{self.host}/{self.repository}@{digest}"
