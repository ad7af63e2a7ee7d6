import pytest
from support import ScriptedSystem


@pytest.fixture
def guide_text():
    """A page with nested sections and non-ASCII headings."""
    return (
        "# Guide\n\nIntro.\n\n## Setup\n\nInstall it.\n\n### Linux\n\nUse apt.\n\n## 会议\n\n一。\n\n## 计划\n\n二。\n"
    )


@pytest.fixture
def api(base, guide_text):
    """The API of `base` with a scripted judge, after `guide_text` is approved as guide.md."""
    base.write_pages({"guide.md": guide_text})
    with base.open_api(ScriptedSystem()) as api:
        api.approve("guide.md")
        yield api
