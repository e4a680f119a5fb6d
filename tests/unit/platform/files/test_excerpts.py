import os

import pytest

from jobkit_platform.files import excerpts
from jobkit_platform.files.volume import ServedVolume


@pytest.mark.parametrize("block", [7, 64, 1 << 20])
def test_a_search_finds_each_line_once_wherever_the_blocks_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(excerpts, "BLOCK_BYTES", block)
    lines = [f"step {number}" + " Loss größer loss" * (number % 3 == 0) for number in range(1000)]
    (tmp_path / "log").write_text("loss 9\r" + "\r\n".join(lines))
    found, start = [], 0
    while start is not None:
        reply = excerpts.search(ServedVolume(tmp_path), "log", "LOSS", start)
        found, start = found + [line["text"] for line in reply["lines"]], reply["next"]
    assert found == lines[::3]


def test_a_part_is_of_a_plain_file_on_the_volume(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    (volume / "log").write_text("0123456789")
    served = ServedVolume(volume)
    assert [excerpts.part(served, "log", 4, end)["data"] for end in (None, 99, 6, 2, -1)] == [
        "6789",
        "6789",
        "2345",
        "01",
        "",
    ]
    os.mkfifo(volume / "pipe")
    (volume / "out").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="is not a file"):
        excerpts.part(served, "pipe", 4, None)
    with pytest.raises(PermissionError):
        excerpts.part(served, "out/other", 4, None)


def test_a_link_that_leads_to_itself_hides_nothing_leads_nowhere_and_can_be_deleted(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    (tmp_path / "private").touch()
    for name, target in (("circle", "circle"), ("out", tmp_path)):
        (volume / name).symlink_to(target)
    (volume / "plain").touch()
    served = ServedVolume(volume)
    assert [entry["name"] for entry in served.listing("", False)] == [".", "plain"]
    with pytest.raises(PermissionError):
        served.path("circle/../out/private")
    served.delete("circle")
    assert not (volume / "circle").is_symlink()
