import pytest

from jobkit.errors import InvalidJob
from jobkit.formats import load


@pytest.fixture
def loaded(tmp_path):
    """The file's name says nothing of its format."""

    def loaded(content, **flags):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / "file", **flags)

    return loaded


@pytest.fixture
def refused(loaded, tmp_path):
    def refused(content, **flags):
        with pytest.raises(InvalidJob) as error:
            loaded(content, **flags)
        return str(error.value).replace(f"{tmp_path}/", "")

    return refused
