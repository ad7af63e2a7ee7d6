from support import ScriptedSystem

from pipeline.trust.tracker import TrustTracker


def test_write_without_a_path_releases_the_lock_between_pending_pages(base, monkeypatch):
    """`lock_counter` is the nesting depth, which is 1 if only the page's own judgement holds the lock."""
    lock_depths, judge_page = [], TrustTracker._judge_page

    def record_lock_depth(tracker, *arguments):
        lock_depths.append(tracker.lock.lock_counter)
        judge_page(tracker, *arguments)

    monkeypatch.setattr(TrustTracker, "_judge_page", record_lock_depth)
    base.write_pages({"first.md": "Tapes are labelled.\n", "second.md": "Disks are mirrored.\n"})
    with base.open_api(ScriptedSystem()) as kb:
        assert kb.write("The office closes at six.").status == "written"
    assert lock_depths == [1, 1]
