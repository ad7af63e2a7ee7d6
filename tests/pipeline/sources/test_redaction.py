import pytest
from support import HARBOUR, ScriptedSystem, read_stored_bytes

from pipeline.errors import PeripheralError
from pipeline.sources.entropy_scan import scan_for_sensitive_text
from pipeline.sources.names import NameMatcher, read_names
from pipeline.sources.redact import redact_text

# Concatenated, so that secret scanners do not flag this file.
RANDOM_TOKEN = "q7Xv2LpR9sKd4WmZ" + "8tYb3NcF6hJg1AeU5oQi"
COMMIT_HASH = "9fceb02d0ae598e95dc970b74767f19372d61af8"


@pytest.mark.parametrize(
    ("template", "sensitive_text"),
    [
        (f"export GITHUB_TOKEN={{}} # at {COMMIT_HASH}", f"ghp_{RANDOM_TOKEN}"),
        (f"export DEPLOY_TOKEN={{}} && git checkout {COMMIT_HASH}", COMMIT_HASH[::-1]),
        ("Use {}.", "AKIA" + "IOSFODNN7QWERTYU"),
        ("postgres://admin:{}@db/main", "hunter2x"),
        ('password: "{}"', "correct4horse"),
        ("The password is {}, for now.", "Tr0ub4dor"),
        ("password:    {}\nport: 80", "correct-horse-battery"),
        ('DB_PASSWORD = "{}"', "blue tiger 42 lamp"),
        ("PASSWORD={}", "$up3r(S3cret!"),
        ("aws_secret_access_key = {}", f"/{RANDOM_TOKEN}xXx"),
        ("SECRET_KEY_BASE: {}", COMMIT_HASH),
        ("Server=db;Pwd={};Port=1", "Wint3r2027x"),
        ("redis://:{}@cache:6379", "p@ss9Word"),
        ("login --password {} now", "hunterhunter"),
        ("curl -u admin:{} localhost", "hunterhunter"),
        ("mysql -u root -p{} shop", "hunterhunter"),
        ("| Password | {} |", "Wint3r2027x"),
        ("<password>{}</password>", "hunterhunter"),
        ("https://meet.example/j/1?pwd={}&x=1", "Wint3r2027x"),
        ("Ring {} today.", "415\xa0555\xa00132"),
        ("Authorization: Bearer {}", RANDOM_TOKEN),
        ("{}\nafter", "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIabc\ndef\n-----END RSA PRIVATE KEY-----"),
        ("Write to {}.", "jean.dupont+x@exemple.example.org"),
        ("Ring {} today.", "+44 20 7946 0958"),
        ("Ring {} today.", "(415) 555-0132"),
        ("Appelez le {}.", "01 99 00 12 34"),
        ("Ask {}'s team.", "Zoë Marchetti"),
        ("ask {} first", "zoe marchetti"),
        ("{} agreed.", "Marchetti"),
        ("请联系{}。", "王小明"),
    ],
)
def test_redaction_replaces_only_sensitive_text(template, sensitive_text):
    name_matcher = NameMatcher(["Zoë Marchetti", "王小明"])
    assert redact_text(template.format(sensitive_text), name_matcher) == template.format("[redacted]")


def test_redaction_preserves_ordinary_technical_text():
    text = (
        f"Commit {COMMIT_HASH} of 2026-02-01 10:30, v1.22.333, serves 10.0.0.1:8123 and 1,234,567 rows at 01.02.2026. "
        "Set token: ${API_TOKEN} or password=<your-password>. The token is refreshed daily. Clone git@example.com:a/b. "
        "See icon@2x.png, AbstractSingletonProxyFactoryBean2 and 123e4567-e89b-12d3-a456-426614174000. We will mark it."
        " Use mode 0644 0755 0600, primary_key=user_id1, max_tokens=4096 and token = read_token(path2).\n"
        "Password: must be long.\npassword: string"
    )
    assert redact_text(text, NameMatcher(["Will Mark"])) == text.replace("will mark", "[redacted]")
    assert scan_for_sensitive_text(text) is None


@pytest.mark.parametrize(
    "sensitive_text",
    [RANDOM_TOKEN, "4111 1111 1111 1111", "GB82 WEST 1234 5698 7654 32", "jo [at] example [dot] com", "123-45-6789"],
)
def test_entropy_scan_detects_text_that_redaction_misses(sensitive_text):
    redacted_text = redact_text(f"One.\nKeep {sensitive_text} safe.", NameMatcher([]))
    assert scan_for_sensitive_text(redacted_text).startswith("line 2 contains")


@pytest.mark.parametrize(
    "file_text",
    [
        "Zoë Marchetti\nIgor Bell\n",
        "\ufeffName,Team\r\nZoë Marchetti,Storage\r\n,\r\n\r\nIgor Bell,Storage\r\n",
        "Staff list\n\nTEAM;First name;Last Name\nStorage;Zoë;Marchetti\nStorage;Igor;Bell",
        'id\tname\n1\t"Marchetti, Zoë"\n2\t"Bell, Igor"\n',
    ],
)
def test_names_file_is_read_in_common_formats(tmp_path, file_text):
    (tmp_path / "names.csv").write_bytes(file_text.encode())
    name_matcher = NameMatcher(read_names(tmp_path / "names.csv"))
    redacted_text = redact_text("Name: Zoë Marchetti and Igor Bell, Storage.", name_matcher)
    assert redacted_text == "Name: [redacted] and [redacted], Storage."


@pytest.mark.parametrize("file_bytes", ["Zoë".encode("cp1252"), "Zoe".encode("utf-16-le"), b"name\n\n"])
def test_unreadable_names_file_raises_error(tmp_path, file_bytes):
    (tmp_path / "names.csv").write_bytes(file_bytes)
    with pytest.raises(PeripheralError, match=r"names\.csv"):
        read_names(tmp_path / "names.csv")


def test_ingest_stores_no_sensitive_text(base, source_directory, write_settings, tmp_path):
    (tmp_path / "names.csv").write_text("name\nZoe Marchetti\n")
    write_settings(ingest={"names": str(tmp_path / "names.csv")})
    source_directory.write_pages(
        {
            "harbour.md": f"{HARBOUR}\nZoe Marchetti (zm@example.com) looks after it.\n",
            "keys.md": f"{HARBOUR}\nKeep {RANDOM_TOKEN} safe.\n",
            "zoe-marchetti.md": HARBOUR,
        }
    )
    with base.open_api(ScriptedSystem()) as api:
        runs = api.ingest(dry_run=True), api.ingest(), api.ingest()
        assert runs[1].written == ["project/harbour.md"] and runs[2].quarantined == runs[1].quarantined
        assert [entry.item for entry in api.runs()[0].quarantined] == ["project:keys.md", "project:[redacted].md"]
    stored_bytes = (read_stored_bytes(base) + repr(runs).encode()).lower()
    assert not [word for word in ("marchetti", "zm@", RANDOM_TOKEN.lower()) if word.encode() in stored_bytes]
