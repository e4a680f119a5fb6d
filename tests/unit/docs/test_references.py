"""docs/reference says what the source says."""

import re
import shutil

import pytest
import yaml

from jobkit.cli import main
from jobkit_formats import native
from jobkit_formats.schema import Section
from scripts import references


@pytest.mark.parametrize("page", references.PAGES)
def test_the_page_is_up_to_date(page):
    written = (references.FOLDER / page).read_text()
    assert written == references.render(page), f"docs/reference/{page} is out of date. Run `{references.COMMAND}`."


def test_the_crd_is_up_to_date():
    assert references.CRD.read_text() == references.render_crd(), f"The CRD is stale. Run `{references.COMMAND}`."


def test_usage_lines_bracket_and_repeat_each_argument_once():
    usages = [block for block in references.cli() if block.startswith("`jobkit")]
    assert "`jobkit halt [OPTIONS] [JOB]...`" in usages
    assert [usage for usage in usages if re.search(r"\]\]|\.\.\.[]}]", usage)] == []


def test_a_flag_needs_a_description(monkeypatch):
    def purge(everything: bool = False):
        """Has a flag with no help."""

    monkeypatch.setattr(main.app, "registered_commands", [])
    main.app.command()(purge)
    with pytest.raises(references.Undescribed, match=f"--everything of `jobkit purge`.*{references.COMMAND}"):
        references.render("cli.md")


class HalfDescribed(Section):
    colour: str
    """Its colour."""
    size: int = 1
    """[default: 1]"""


def test_a_field_needs_a_description_beside_its_default(monkeypatch):
    monkeypatch.setattr(native, "Variable", HalfDescribed)
    with pytest.raises(references.Undescribed, match=r"HalfDescribed\.size"):
        references.render("job-file.md")


def test_a_roles_default_needs_a_description(monkeypatch, tmp_path):
    role = shutil.copytree(references.PROJECT / "roles/registry", tmp_path / "roles/registry")
    (role / "defaults/main.yml").write_text(yaml.safe_dump({"registry_colour": "red"}))
    monkeypatch.setattr(references, "PROJECT", tmp_path)
    with pytest.raises(references.Undescribed, match="registry_colour"):
        references.render("role-variables.md")
