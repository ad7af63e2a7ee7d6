import pytest
import yaml
from support import ScriptedSystem, TemporaryBase

from pipeline.storage.paths import get_state_directory


@pytest.fixture
def source_directory(base, tmp_path):
    """An empty directory, registered with `base` as the tier A source "project"."""
    directory = TemporaryBase(tmp_path / "project")
    with base.open_api(ScriptedSystem()) as api:
        api.add_source("project", directory.root, ["**/*.md"], "A")
    return directory


@pytest.fixture
def write_settings(base):
    """A function that replaces settings.yaml of `base` with its keyword arguments."""

    def write_settings_file(**settings):
        (get_state_directory(base.root) / "settings.yaml").write_text(yaml.safe_dump(settings))

    return write_settings_file
