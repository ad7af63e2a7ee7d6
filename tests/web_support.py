"""A `peripheral ui` subprocess, and an HTTP client that has logged in with the URL that it printed."""

import re
import signal
import subprocess
from html import unescape

import httpx
from support import EXECUTABLE


class WebServer:
    def __init__(self, base, *arguments):
        self.process = subprocess.Popen(
            [EXECUTABLE, "ui", "--kb", base.root, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background jobs inherit SIG_IGN for SIGINT, which `stop` sends.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.login_url = self.process.stdout.readline().strip()
        assert self.login_url, self.process.stderr.read()
        self.origin, _, self.token = self.login_url.partition("/?token=")
        self.client = httpx.Client(base_url=self.origin, trust_env=False, timeout=60)
        self.login_response = self.client.get(self.login_url)
        self.root_path = self.login_response.headers["location"].removesuffix("/")
        self.client.base_url = self.origin + self.root_path

    def get_html(self, url, expected_status=200, **query):
        """The body at `url`. Retries once after status 202, which means that the server is still judging.

        `url` and the links in the result omit `root_path`.
        """
        for _ in range(2):
            response = self.client.get(url.removeprefix(self.root_path), params=query or None)
            if response.status_code != 202:
                break
        assert response.status_code == expected_status, response.text
        assert not re.search(rf'(?:href|action)="(?!{self.root_path}/)/', response.text)
        return response.text.replace(self.root_path, "")

    def get_form_fields(self, path):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', self.get_html(f"/changes/{path}")))

    def post_action(self, path, action, form_fields=None, **headers):
        form_data = (form_fields or self.get_form_fields(path)) | {"action": action}
        return self.client.post(f"/changes/{path}", data=form_data, headers=headers)

    def stop(self):
        """Sends SIGINT, and returns the stdout and stderr that followed the login URL."""
        self.client.close()
        self.process.send_signal(signal.SIGINT)
        try:
            return "".join(self.process.communicate(timeout=20))
        finally:
            self.process.kill()


def strip_tags(html):
    return unescape(re.sub(r"<[^>]*>", "", html))
