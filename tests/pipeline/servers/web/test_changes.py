from support import CORRUPTED_TEXT, ORIGINAL_TEXT, PAGE, start_model_server
from web_support import strip_tags

NEW_PAGE_TEXT = "# Alerts\n\nThe pager rings for any alert that lasts ten minutes.\n"


def test_blocked_changes_are_listed_first_and_approval_trusts_displayed_version(served_base, server):
    assert "Nothing is annotated or withheld" in server.get_html("/")
    served_base.write_pages({PAGE: CORRUPTED_TEXT, "alerts.md": NEW_PAGE_TEXT})
    served_base.commit_all()
    list_html = server.get_html("/")
    assert list_html.index(PAGE) < list_html.index("alerts.md")
    assert "<form" not in list_html

    change_html = server.get_html(f"/changes/{PAGE}")
    assert "<del>newest snapshot</del>" in change_html and "<ins>nwzqst snvpqhxt</ins>" in change_html
    assert all(
        fragment in strip_tags(change_html) for fragment in ("withheld", "confidence", "risk", "Restoring", "Editor")
    )
    assert "nwzqst" not in server.get_html(f"/pages/{PAGE}")
    assert "nwzqst" not in server.get_html("/ask", q="restore a snapshot")
    assert "nwzqst" not in server.get_html("/log")

    new_page_html = server.get_html("/changes/alerts.md")
    assert NEW_PAGE_TEXT in new_page_html and 'value="restore"' not in new_page_html
    for path in (PAGE, "alerts.md"):
        assert "Approved." in server.get_html(server.post_action(path, "approve").headers["location"])
    assert served_base.run_cli_json("read", PAGE)["content"] == CORRUPTED_TEXT
    assert served_base.run_cli_json("status")["changes"] == []
    assert "approved" in server.get_html("/log")


def test_approve_and_restore_reject_stale_version(served_base, server):
    served_base.write_pages({PAGE: CORRUPTED_TEXT})
    form_fields = server.get_form_fields(PAGE)
    served_base.write_pages({PAGE: CORRUPTED_TEXT + "\nAsk before noon.\n"})
    for action in ("approve", "restore"):
        response = server.post_action(PAGE, action, form_fields)
        assert response.status_code == 409 and "has changed again" in response.text
    assert served_base.read_file(PAGE) == CORRUPTED_TEXT + "\nAsk before noon.\n"
    assert "nwzqst" not in served_base.run_cli("read", PAGE)


def test_deleted_page_can_be_restored(served_base, server):
    (served_base.root / PAGE).unlink()
    assert "The page was deleted" in server.get_html("/")
    assert "no longer served" in server.get_html(f"/pages/{PAGE}")
    assert server.post_action(PAGE, "restore").status_code == 303
    assert served_base.read_file(PAGE) == ORIGINAL_TEXT

    (served_base.root / PAGE).unlink()
    form_fields = server.get_form_fields(PAGE)
    served_base.write_pages({PAGE: CORRUPTED_TEXT})
    assert server.post_action(PAGE, "approve", form_fields).status_code == 409


def test_invisible_and_confusable_characters_are_marked(served_base, server):
    tag_characters = "".join(chr(0xE0000 + ord(character)) for character in "<b")
    served_base.write_pages(
        {PAGE: ORIGINAL_TEXT.replace("storage team", f"stor\u200bage\u202e t\u0435am{tag_characters} <script>")}
    )
    html = server.get_html(f"/changes/{PAGE}")
    assert all(fragment in strip_tags(html) for fragment in ("U+200B", "U+202E", "U+0435", "<b <script>"))
    assert not any(fragment in html for fragment in ("\u200b", "\u202e", tag_characters[0], "<script>"))


def test_unjudged_change_is_displayed_before_approval(uninitialized_base, start_server):
    with start_model_server(lambda prompt: "no verdict") as (model, _):
        server = start_server("--model", model)
        uninitialized_base.write_pages({PAGE: ORIGINAL_TEXT.replace("30 days", "45 days"), "latin.md": b"caf\xe9"})
        change_html = server.get_html(f"/changes/{PAGE}")
        assert "could not be judged" in change_html
        assert "<ins>45</ins>" in change_html
        assert 'value="restore"' not in change_html
        unreadable_html = server.get_html("/changes/latin.md")
        assert "not UTF-8" in unreadable_html and "<button" not in unreadable_html
