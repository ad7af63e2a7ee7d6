from hypothesis import given
from hypothesis import strategies as st

from pipeline.markdown.sections import extract_section, parse_sections
from pipeline.write import splice

BLOCK_STRATEGY = st.sampled_from(
    [
        "Plain words. More.",
        "- one\n- two",
        "```\n# not a heading\n```",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "> 引用。",
        "",
    ]
)


@st.composite
def generate_page(draw):
    heading_templates = ["{}\n====", "## {}", "### {}", "{}\n----", "## {} ##"]
    sections = [
        f"{draw(st.sampled_from(heading_templates)).format(f'H{index}')}\n{draw(BLOCK_STRATEGY)}"
        for index in range(draw(st.integers(1, 5)))
    ]
    text = (
        draw(st.sampled_from(["", "\ufeff", "---\na: 1\n---\n"]))
        + "\n\n".join(sections)
        + draw(st.sampled_from(["", "\n"]))
    )
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@given(generate_page(), st.data())
def test_section_write_preserves_all_other_bytes(page, data):
    target_section = data.draw(st.sampled_from(parse_sections(page)))
    title = target_section.heading.title
    heading_paths = [section.heading_path for section in parse_sections(page)]
    for new_page in (splice.append_text(page, "Fresh text.", title), splice.replace_text(page, "Fresh text.", title)):
        assert new_page.startswith(page[: target_section.heading.end])
        assert new_page.endswith(page[target_section.direct_content_end :])
        assert [section.heading_path for section in parse_sections(new_page)] == heading_paths
        assert "Fresh text." in extract_section(new_page, title)
        assert new_page.count("\r\n") in (0, new_page.count("\n"))
