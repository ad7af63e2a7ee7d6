from support import ScriptedSystem

EXPECTED_TITLES = {
    "Buy milk.\n\n# Ideas\n": "note",
    "## Morning\n\n# Ideas\n": "note",
    "- Buy milk\n\nIdeas\n=====\n": "note",
    "> # Quoted\n": "note",
    "<!--\n\n# Draft\n-->\n\nBuy milk.\n": "note",
    "---\ntags: [a]\n---\n\n# Ideas\n\n# More\n": "Ideas",
    '<p align="center"><img src="logo.png"></p>\n\n[![CI](ci.svg)](ci) [[Home]] #inbox\n\n# Ideas\n': "Ideas",
    "import Tabs from 'tabs';\n\n<!-- A draft. -->\n\n# Ideas {/*ideas*/}\n": "Ideas",
    "import Tabs from 'tabs';\r\r# Ideas\r": "Ideas",
    "+++\nweight = 1\n+++\n# C# ideas #\n": "C# ideas",
}


def test_title_is_only_a_heading_that_opens_the_page(base):
    base.write_pages({f"{index}/note.md": text for index, text in enumerate(EXPECTED_TITLES)})
    with base.open_api(ScriptedSystem()) as api:
        titles = api.titles()
    assert {text: titles[f"{index}/note.md"] for index, text in enumerate(EXPECTED_TITLES)} == EXPECTED_TITLES


def test_attachments_are_not_page_links(base):
    links = "![[x.flac]] [[data.csv]] [[a/Report.DOCX|report]] [[Node.js]] [[v1.2]] [[package.json]] $R[[t]]$\n"
    base.write_pages({"links.md": links, "package.json.md": "The manifest.\n"})
    with base.open_api(ScriptedSystem()) as api:
        graph = api.graph("links.md")
    assert {page.name for page in graph.queue} == {"Node.js", "v1.2"}
    assert [edge.target for edge in graph.links] == ["package.json.md"]
