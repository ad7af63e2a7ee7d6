from support import ORIGINAL_TEXT, PAGE


def test_move_updates_links_outside_code(api, base):
    text_with_links = (
        "# Links\n\n[[dir/Old]], [[Old#Part|text]], [it](dir/Old.md#part), `[[Old]]`\n\n```\n[[Old]]\n```\n"
    )
    base.write_pages(
        {"dir/Old.md": "# Old\n\nSee [the guide](../guide.md) and ![plan](plan.png).\n", "links.md": text_with_links}
    )
    api.approve_all()
    assert base.run_cli_json("move", "dir/Old.md", "a/b/New one.md")["relinked"] == ["a/b/New one.md", "links.md"]
    expected_text = (
        text_with_links.replace("[[dir/Old", "[[a/b/New one")
        .replace("[[Old#", "[[New one#")
        .replace("dir/Old.md", "a/b/New%20one.md")
    )
    assert base.read_file("links.md") == expected_text
    assert "(../../guide.md) and ![plan](../../dir/plan.png)" in base.read_file("a/b/New one.md")
    assert api.status().changes == []
    assert api.move("links.md", "guide.md").status == "refused"


def test_move_keeps_edit_withheld_and_removal_can_be_restored(api, base, guide_text):
    base.write_pages({PAGE: ORIGINAL_TEXT + "\nBAD words.\n"})
    api.move(PAGE, "moved.md")
    assert (api.read("moved.md").decision, api.read("moved.md").content) == ("block", ORIGINAL_TEXT)
    api.remove("guide.md")
    assert not (base.root / "guide.md").exists() and "deleted" in api.read("guide.md").notice
    api.restore("guide.md")
    assert base.read_file("guide.md") == guide_text


def test_move_updates_sibling_links_and_html_links(api, base):
    sibling_text = (
        '# Travel\n\n[a](buying.md), [b](./buying#top), [[buying]], [c][1] and `<a href="buying.md">`.\n\n'
        "[1]: buying.md\n"
    )
    html_text = "# Index\n\n<A class=x HREF='money/buying.md?v=1#top'>Buying</A>\n"
    moved_text = (
        '# Buying\n\n[Travel](travel.md) <a href=travel.md>Travel</a> <a href="https://example.com/a.md">Shop</a>\n'
        '<img src="a b.png" srcset="a.png 1x, b.png 2x">\n'
    )
    base.write_pages({"money/travel.md": sibling_text, "index.md": html_text, "money/buying.md": moved_text})
    api.approve_all()
    api.move("money/buying.md", "tools/buying.md")
    assert base.read_file("money/travel.md") == (
        "# Travel\n\n[a](../tools/buying.md), [b](../tools/buying#top), [[buying]], [c][1] and "
        '`<a href="buying.md">`.\n\n[1]: ../tools/buying.md\n'
    )
    assert base.read_file("index.md") == html_text.replace("money/", "tools/")
    assert base.read_file("tools/buying.md") == (
        "# Buying\n\n[Travel](../money/travel.md) <a href=../money/travel.md>Travel</a> "
        '<a href="https://example.com/a.md">Shop</a>\n'
        '<img src="../money/a%20b.png" srcset="../money/a.png 1x, ../money/b.png 2x">\n'
    )
    assert api.status().changes == []
