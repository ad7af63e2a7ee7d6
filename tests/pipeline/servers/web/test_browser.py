import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import CORRUPTED_TEXT, ORIGINAL_TEXT, PAGE, MockServer

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM_PATH and not os.environ.get("CI"), reason="no chromium on PATH")

MALICIOUS_PAGE = """---
title: </title><script>document.title = "ran"</script>
---
<script src="URL/script.js"></script>
<img src="URL/raw.png" onerror="document.title = 'ran'"> <iframe src="URL/frame"></iframe>
<link rel="stylesheet" href="URL/style.css"> <meta http-equiv="refresh" content="0; URL/refresh">
<form action="URL/form"><button>Go</button></form>

![<img src=URL/alt.png>](URL/image.png) ![[URL/embed.png]] [[x|<img src=URL/label.png>]]

[a](javascript:document.title='ran') [b](JaVa&#x53;cript:alert(1)) <javascript:alert(1)> [c](data:text/html,x)
[d](data:image/png;base64,AAAA) [e](/?token=x) [f](//127.0.0.1/) [g][g] [h](x '" onmouseover="alert(1)')

[g]: vbscript:x

```"><script>document.title = "ran"</script>
```
"""


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM_PATH, "CI needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


def test_blocked_change_is_explained_and_can_be_restored(uninitialized_base, start_server, tab):
    uninitialized_base.write_pages(
        {"ops/policy.md": "# Policy\n\nA full backup of the orders database is kept for 30 days.\n"}
    )
    server = start_server()
    reformatted_text = ORIGINAL_TEXT.replace("storage team", "**storage team**")
    uninitialized_base.write_pages({PAGE: reformatted_text.replace("30 days", "3 days")})
    console_messages = []
    tab.on("console", lambda message: console_messages.append(message.text))
    tab.goto(server.login_url)
    assert "token" not in tab.url
    tab.get_by_role("link", name=PAGE).first.click(timeout=120_000)

    blocked_edit = tab.locator("section.block")
    expect(blocked_edit).to_contain_text("It contradicts trusted text")
    expect(blocked_edit.locator("ins")).to_have_text("3")
    expect(blocked_edit.locator("blockquote")).to_contain_text("ops/policy.md")
    expect(blocked_edit.locator("blockquote")).to_contain_text("kept for 30 days")

    tab.get_by_role("button", name="Restore").click()
    expect(tab.get_by_role("status")).to_contain_text("Restored")
    assert uninitialized_base.read_file(PAGE) == reformatted_text
    tab.get_by_role("link", name="Back to the changes").click()
    expect(tab.locator("main")).to_contain_text("Nothing is annotated or withheld")
    assert not console_messages


def test_approving_stale_version_fails_and_links_to_current_version(served_base, server, tab):
    served_base.write_pages({PAGE: CORRUPTED_TEXT})
    tab.goto(server.login_url)
    tab.get_by_role("link", name=PAGE).first.click()
    expect(tab.get_by_role("button", name="Approve")).to_be_visible()
    served_base.write_pages({PAGE: CORRUPTED_TEXT.replace("storage team", "stxrqge tzqm")})
    tab.get_by_role("button", name="Approve").click()
    expect(tab.get_by_role("alert")).to_contain_text("has changed again")
    tab.get_by_role("link", name="See the change as it is now").click()
    expect(tab.locator("ins").last).to_have_text("stxrqge tzqm")
    assert served_base.run_cli_json("read", PAGE)["content"] == ORIGINAL_TEXT


def test_malicious_page_runs_no_script_and_loads_no_resource(uninitialized_base, start_server, browser):
    """The Content Security Policy is bypassed, so that only the renderer's escaping is tested."""
    resource_server = MockServer(lambda path, body: (200, b""))
    malicious_text = MALICIOUS_PAGE.replace("URL", resource_server.url)
    uninitialized_base.write_pages({"hostile.md": malicious_text})
    server = start_server()
    uninitialized_base.write_pages({"<img src=x>.md": malicious_text.replace("ran", "ran too")})
    # Judge the new page and load the models now: a slow response would be the 202 page, which reloads itself.
    uninitialized_base.run_cli("status")
    server.get_html("/ask", q="script")
    with browser.new_context(bypass_csp=True) as context:
        tab = context.new_page()
        requested_urls = []
        tab.on("request", lambda request: requested_urls.append(request.url))
        tab.goto(server.login_url)
        for url_path in ("/", "/changes/<img src=x>.md", "/ask?q=script", "/pages", "/queue", "/pages/hostile.md"):
            assert tab.goto(server.origin + server.root_path + url_path).status == 200
            assert tab.title().endswith("Peripheral")
            expect(tab.locator("script, img, iframe, main link, main meta, [onerror], [onmouseover]")).to_have_count(0)
        expect(tab.locator("article")).to_contain_text("<script src=")
        expect(tab.locator("article a, article form")).to_have_count(0)
    resource_server.stop()
    assert not resource_server.requests
    assert all(url.startswith(f"{server.origin}/") for url in requested_urls)
