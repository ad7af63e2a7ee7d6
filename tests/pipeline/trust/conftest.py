import pytest
from support import ScriptedSystem

from pipeline import init


@pytest.fixture
def base(uninitialized_base):
    """Overrides the top-level `base` fixture to initialize with the heuristic system."""
    init(uninitialized_base.root, "heuristic")
    return uninitialized_base


@pytest.fixture
def kb(base):
    with base.open_api(ScriptedSystem()) as knowledge_base:
        yield knowledge_base
