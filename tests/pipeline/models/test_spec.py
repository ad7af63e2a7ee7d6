import pytest

from pipeline.models.spec import parse_model


@pytest.mark.parametrize(
    "value, kind, display_name, public_name",
    [
        ("heuristic", "heuristic", "heuristic", "heuristic"),
        ("http://user:secret@host:1/v1#org/judge", "server", "http://host:1/v1#org/judge", "org/judge"),
        ("https://host/judge.gguf", "server", "https://host/judge.gguf", "a model on a server"),
        ("anthropic:judge", "anthropic", "anthropic:judge", "anthropic:judge"),
        ("private/judge.GGUF", "gguf", "judge.GGUF", "judge.GGUF"),
        ("org/judge", "huggingface", "org/judge", "judge"),
    ],
)
def test_names_omit_passwords_and_local_directories(tmp_path, monkeypatch, value, kind, display_name, public_name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").mkdir()
    (tmp_path / "private/judge.GGUF").touch()
    spec = parse_model(value)
    assert (spec.kind, spec.display_name, spec.public_name) == (kind, display_name, public_name)


def test_same_model_on_two_servers_has_one_identity():
    first, second, other = (parse_model(value) for value in ("http://a/v1#Judge", "http://b#judge", "http://a/v1#x"))
    assert first.identity == second.identity != other.identity
