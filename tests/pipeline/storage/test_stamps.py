import sys
import time

from pipeline.storage.page_tree import compute_stamp


def test_stamp_is_unknown_where_the_platform_has_no_change_time(tmp_path, monkeypatch):
    file_stat, later_time = tmp_path.stat(), time.time_ns() + 60 * 10**9
    assert compute_stamp(file_stat, later_time)
    monkeypatch.setattr(sys, "platform", "win32")
    assert compute_stamp(file_stat, later_time) == ""
