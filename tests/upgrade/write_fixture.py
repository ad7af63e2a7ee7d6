"""Writes an upgrade fixture with a released `peripheral` command.

    PYTHONPATH=tests python -m upgrade.write_fixture PATH/TO/peripheral tests/upgrade/fixtures/COMMIT

The fixture contains a knowledge base, a source, their state directory, and the release's output for `COMMANDS`.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from support import CORRUPTED_TEXT, HARBOUR, ORIGINAL_TEXT, PAGE, PAGES, TemporaryBase, start_model_server

# The state directory stores absolute paths and their hashes, so a fixture must be opened at the path it was written to.
FIXTURE_ROOT = Path("/tmp/peripheral-upgrade")
APPROVED_PAGE, ANNOTATED_PAGE, CITING_PAGE = "ops/network.md", "ops/on-call.md", "ops/metrics.md"
COMMANDS = [
    *(["read", path] for path in (PAGE, APPROVED_PAGE, CITING_PAGE, "docs/harbour.md")),
    ["diff", PAGE],
    ["log"],
    ["source", "list"],
]


def write_fixture(executable, output_directory):
    base, source = TemporaryBase(FIXTURE_ROOT / "kb"), TemporaryBase(FIXTURE_ROOT / "source")
    environment = os.environ | {"PERIPHERAL_HOME": str(FIXTURE_ROOT / "home")}

    def run_command(*arguments, stdin=""):
        command = [executable, *arguments, "--kb", base.root, "--json"]
        return json.loads(subprocess.check_output(command, input=stdin, text=True, env=environment))

    base.write_pages(PAGES)
    source.write_pages({"harbour.md": HARBOUR})
    state_directory = Path(run_command("init")["state"])
    (state_directory / "settings.yaml").write_text("stale_days: 36500\nlint:\n  least_words: 30\n")
    base.write_pages(
        {APPROVED_PAGE: PAGES[APPROVED_PAGE].replace("All traffic is encrypted", "All trzffqc is xncrqptd")}
    )
    run_command("approve", APPROVED_PAGE)
    claim = "The metrics endpoint listens on port 9464."
    run_command("write", "--path", CITING_PAGE, "--source", APPROVED_PAGE, stdin=claim)
    run_command("source", "add", "docs", source.root, "--include", "*.md")
    with start_model_server(lambda _: json.dumps({"title": "Harbour queue", "text": HARBOUR})) as (model_url, _):
        run_command("ingest", "--writer", model_url)
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("The storage team", "The **storage** team")})
    run_command("status")
    base.write_pages({PAGE: CORRUPTED_TEXT, ANNOTATED_PAGE: "# On call\n\nThe rota changes every Monday.\n"})
    run_command("status")
    outputs = {" ".join(command): run_command(*command) for command in COMMANDS}
    expected_json = json.dumps({"time": time.time(), "outputs": outputs}, indent=1, ensure_ascii=False)
    shutil.copytree(FIXTURE_ROOT, output_directory, ignore=shutil.ignore_patterns("lock", "*.lock"))
    (output_directory / "expected.json").write_text(f"{expected_json}\n")
    shutil.rmtree(FIXTURE_ROOT)


if __name__ == "__main__":
    write_fixture(sys.argv[1], Path(sys.argv[2]))
