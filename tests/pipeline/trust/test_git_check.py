from support import CORRUPTED_TEXT, ORIGINAL_TEXT, PAGE, TemporaryBase


def test_check_fails_on_bad_range_until_trailer_approves_exact_text(uninitialized_base, tmp_path):
    uninitialized_base.write_pages({PAGE: CORRUPTED_TEXT})
    uninitialized_base.commit_all()
    result = uninitialized_base.invoke_cli("check", "HEAD~1..HEAD")
    assert result.returncode == 1 and PAGE in result.stdout and "snvpqhxt" not in result.stdout
    uninitialized_base.commit_all(f"Keep it\n\nPeripheral-Approve: {PAGE}")
    assert uninitialized_base.run_cli_json("check", "HEAD~2..HEAD")["changes"][0]["approved"]
    uninitialized_base.write_pages({PAGE: CORRUPTED_TEXT.replace("storage team", "stxrqge tzzm")})
    uninitialized_base.commit_all()
    assert uninitialized_base.invoke_cli("check", "HEAD~3..HEAD").returncode == 1
    assert not (tmp_path / "home").exists()


def test_check_accepts_local_approval_but_not_init(uninitialized_base):
    uninitialized_base.write_pages({PAGE: CORRUPTED_TEXT})
    uninitialized_base.run_cli("init")
    assert uninitialized_base.invoke_cli("check").returncode == 1
    uninitialized_base.run_cli("approve", PAGE)
    assert uninitialized_base.invoke_cli("check").returncode == 0


def test_check_judges_staged_text_in_subdirectory_across_rename(uninitialized_base):
    (uninitialized_base.root / PAGE).unlink()
    uninitialized_base.write_pages({"ops/笔记 一.md": CORRUPTED_TEXT})
    uninitialized_base.run_git("add", "-A")
    uninitialized_base.write_pages({"ops/笔记 一.md": ORIGINAL_TEXT})
    subdirectory_base = TemporaryBase(uninitialized_base.root / "ops")
    assert subdirectory_base.run_cli_json("check")["changes"][0]["renamed_from"] == "backups.md"
    assert subdirectory_base.invoke_cli("check", "--staged").returncode == 1


def test_check_treats_all_pages_as_new_without_commits(tmp_path):
    new_repository = TemporaryBase(tmp_path / "fresh")
    new_repository.write_pages({PAGE: ORIGINAL_TEXT})
    new_repository.run_git("init", "-q")
    assert [change["decision"] for change in new_repository.run_cli_json("check")["changes"]] == ["annotate"]
