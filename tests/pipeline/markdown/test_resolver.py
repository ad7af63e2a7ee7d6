from pipeline.markdown.resolver import LinkResolver


def test_ambiguous_link_resolves_by_source_directory_and_path_length():
    resolve_link = LinkResolver(["Note.md", "a/Note.md", "a/b/Plan.md", "long-name/Plan.md", "z/Plan.md"]).resolve_link
    assert resolve_link("Note", "a/x.md") == "Note.md"
    assert resolve_link("Note.md", "a/x.md") == "a/Note.md"
    assert resolve_link("./Note", "a/x.md") == "a/Note.md"
    assert resolve_link("plan", "long-name/x.md") == "long-name/Plan.md"
    assert resolve_link("plan", "q/x.md") == "z/Plan.md"
