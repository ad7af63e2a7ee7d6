import pytest
from hypothesis import HealthCheck, settings
from support import PAGES, TemporaryBase

pytest_plugins = ["factory_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PERIPHERAL_HOME", str(tmp_path / "home"))


@pytest.fixture
def uninitialized_base(tmp_path):
    """A git repository with three committed pages, on which `init` has not run."""
    temporary_base = TemporaryBase(tmp_path / "kb")
    temporary_base.write_pages(PAGES)
    temporary_base.commit_all()
    return temporary_base


@pytest.fixture
def base(uninitialized_base):
    from pipeline import init

    init(uninitialized_base.root)
    return uninitialized_base
