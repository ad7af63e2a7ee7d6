import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.write.merge import MergeConflictError, merge_texts


@given(st.lists(st.sampled_from(["keep", "ours", "theirs", "both"]), min_size=1, max_size=8))
def test_merge_contains_both_changes_or_raises_conflict(line_editors):
    def build_version(**words_by_editor):
        return "\n".join(
            f"Line {index} is {words_by_editor.get(editor, 'old')}." for index, editor in enumerate(line_editors)
        )

    versions = build_version(), build_version(ours="mine", both="mine"), build_version(theirs="other", both="other")
    if "both" in line_editors:
        with pytest.raises(MergeConflictError):
            merge_texts(*versions)
    else:
        assert merge_texts(*versions) == build_version(ours="mine", theirs="other")


def test_merge_keeps_additions_in_their_sections_and_deleted_section_conflicts():
    ancestor = "# P\n\n## Staging\n\nIt is rebuilt.\n"
    theirs = f"{ancestor}\n## Production\n\n```\nrun\n```\n"
    ours = ancestor.replace("rebuilt.", "rebuilt. It can be wiped.")
    merged_text = theirs.replace("rebuilt.", "rebuilt. It can be wiped.")
    assert merge_texts(ancestor, ours, theirs) == merged_text
    assert merge_texts(ancestor, ours, merged_text) == merged_text
    with pytest.raises(MergeConflictError):
        merge_texts(ancestor, "# P\n", f"{ancestor}\nIt is slow.\n")
