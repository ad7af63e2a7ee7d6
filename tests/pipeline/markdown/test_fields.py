import pytest

from pipeline.markdown import fields


@pytest.mark.parametrize("old_field", ["tags:\n  - a\n# old\n  - b", "tags: [\n  a,\n  b\n]", "tags: >\n  a\n\n  b"])
def test_multiline_field_is_replaced_whole(old_field):
    page = f"---\n{old_field}\n  # kept\nsources:\n  - title: Book # why\n    page: 4\n---\n"
    assert fields.set_field(page, "tags", "[c]") == page.replace(old_field, "tags: [c]")
    assert fields.append_values(page, "sources", ["x.md"]) == page.replace("page: 4", 'page: 4\n  - "x.md"')


def test_indented_rule_in_block_scalar_does_not_end_front_matter():
    page = "---\nnotes: |\n  Above\n  ---\n  Below\norigin: derived\n---\nText\n"
    assert fields.is_derived(page) and fields.get_body(page) == "Text\n"
