from support import ScriptedSystem, read_stored_bytes


def test_capture_redacts_before_saving(base, write_settings, tmp_path):
    (tmp_path / "staff.csv").write_text("name\nMaria Lopez\n")
    write_settings(ingest={"names": str(tmp_path / "staff.csv")})
    secrets = ["hunter2go", "ana@example.com", "4111 1111 1111 1111", "q8Zr3LmX0vB7nK2pW9sD4fGh", "Maria Lopez"]
    commit_hash = "3f9c2a71b0de4c5a8e6f1d2b3c4a5e6f7a8b9c0d"
    text = "Set password={}\nMail {} about card {} and {} for {}.".format(*secrets) + f" See {commit_hash}."
    with base.open_api(ScriptedSystem()) as api:
        content = api.read(api.capture(text, role="user").path).content
    assert content.count("[redacted]") == len(secrets) and commit_hash in content
    assert [secret for secret in secrets if secret.encode() in read_stored_bytes(base)] == []
