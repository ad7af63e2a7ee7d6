import socket
import threading

import httpx
from support import CORRUPTED_TEXT, ORIGINAL_TEXT, PAGE, accept_everything, assert_one_line_error, start_model_server
from web_support import strip_tags


def test_server_requires_printed_token_and_same_origin(server):
    assert server.origin.startswith("http://127.0.0.1:")
    assert server.login_response.status_code == 303 and len(server.root_path) > 20
    cookie = server.login_response.headers["set-cookie"]
    assert f"Path={server.root_path};" in cookie
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and server.token not in cookie

    with httpx.Client(base_url=server.client.base_url, trust_env=False) as anonymous_client:
        for url in ("/", f"/pages/{PAGE}", "/nowhere", "/?token=", "/?token=wrong", "/?token=é"):
            response = anonymous_client.get(url)
            assert response.status_code == 403 and "token" in response.text
        assert anonymous_client.get("/", headers={"cookie": f"{cookie.partition('=')[0]}=wrong"}).status_code == 403
        assert anonymous_client.post(f"/changes/{PAGE}", data={"token": server.token}).status_code == 403

    response = httpx.get(server.origin, trust_env=False)
    assert response.status_code == 403 and server.root_path not in f"{response.text}{response.headers}"
    other_port_request = server.client.build_request("GET", "http://127.0.0.1:1/")
    assert "cookie" not in other_port_request.headers

    for headers in ({"host": "example.com"}, {"origin": "http://example.com"}, {"origin": "null"}):
        assert server.client.get("/", headers=headers).status_code == 403
        assert server.client.get(server.login_url, headers=headers).status_code == 403
    for url in ("/", "/nowhere"):
        headers = server.client.get(url).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert headers["referrer-policy"] == "same-origin"


def test_form_requires_token_same_origin_and_full_version(served_base, server):
    served_base.write_pages({PAGE: CORRUPTED_TEXT})
    form_fields = server.get_form_fields(PAGE)
    assert server.post_action(PAGE, "approve", {"version": form_fields["version"]}).status_code == 403
    cookie_value = next(iter(server.client.cookies.values()))
    assert server.post_action(PAGE, "approve", form_fields | {"token": cookie_value}).status_code == 403
    assert server.post_action(PAGE, "approve", form_fields, origin="http://127.0.0.1:1").status_code == 403
    for version in ("", form_fields["version"][0], "deleted"):
        assert server.post_action(PAGE, "approve", form_fields | {"version": version}).status_code == 409
    assert server.post_action(PAGE, "forget", form_fields).status_code == 409
    server.get_html(f"/changes/{PAGE}", action="approve", version=form_fields["version"])
    assert served_base.run_cli_json("read", PAGE)["content"] == ORIGINAL_TEXT


def test_invalid_request_returns_error_message(server):
    for url, expected_status, expected_message in (
        ("/nowhere", 404, "Not Found"),
        ("/pages/missing.md", 400, "o such page: missing.md"),
        ("/changes/missing.md", 400, "o such page: missing.md"),
        ("/changes/", 400, "not a Markdown page"),
        ("/pages/..%2Foutside.md", 400, "not a Markdown page"),
        ("/pages/.git/config", 400, "not a Markdown page"),
        ("/pages/a%00.md", 400, "not a Markdown page"),
        ("/pages//a%00.md", 400, "not a Markdown page"),
        ("/pages/%ff.md", 400, "o such page"),
        ("/pages?page=0", 400, "page number"),
        ("/log?page=" + "9" * 30, 400, "page number"),
        ("/ask?q=+", 200, "1 to 4000 characters"),
        ("/ask?q=" + "a" * 60_000, 200, "1 to 4000 characters"),
    ):
        assert expected_message in strip_tags(server.get_html(url, expected_status)), url


def test_server_binds_given_port_rejects_busy_port_and_exits_on_sigint(uninitialized_base, start_server):
    assert_one_line_error(uninitialized_base.invoke_cli("ui"), "not initialised")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = start_server("--port", port)
    assert server.origin == f"http://127.0.0.1:{port}"
    assert_one_line_error(uninitialized_base.invoke_cli("ui", "--port", port), f"port {port}", "in use")
    assert_one_line_error(uninitialized_base.invoke_cli("ui", "--port", 70000), "not a port")
    assert server.stop() == ""
    assert server.process.returncode == 130


def test_slow_judge_returns_202_and_sigint_stops_server(uninitialized_base, start_server):
    request_received, reply_allowed = threading.Event(), threading.Event()

    def reply_after_release(prompt):
        request_received.set()
        reply_allowed.wait(60)
        return accept_everything(prompt)

    with start_model_server(reply_after_release) as (model, _):
        server = start_server("--model", model)
        uninitialized_base.write_pages({PAGE: ORIGINAL_TEXT.replace("30 days", "45 days")})
        response = server.client.get("/")
        assert (response.status_code, response.headers["refresh"]) == (202, "1")
        assert "Still working" in response.text
        assert request_received.wait(30)
        assert "Traceback" not in server.stop()
        assert server.process.returncode == 130
        reply_allowed.set()
