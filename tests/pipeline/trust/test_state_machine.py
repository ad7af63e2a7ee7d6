"""A stateful property test that applies random sequences of operations to one page."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support import ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, TemporaryBase, dump_agent_responses

from pipeline import init


class TrackerStateMachine(RuleBasedStateMachine):
    """No sequence of edit, write, commit, rename, delete, restore and restart serves blocked text or loses data."""

    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.base = TemporaryBase(Path(self.temporary_directory.name))
        self.path = PAGE
        self.step_count = 0
        self.base.write_pages(PAGES)
        init(self.base.root, "heuristic")
        self.file_text = ORIGINAL_TEXT

    def teardown(self):
        self.temporary_directory.cleanup()

    @rule(word=st.sampled_from(["Fine", "MAYBE", "BAD"]), in_place=st.booleans(), should_rename=st.booleans())
    def edit_page(self, word, in_place, should_rename):
        self.step_count += 1
        if in_place and word == "BAD":
            self.file_text = self.file_text.replace("newest", "BAD")
        else:
            self.file_text = f"{self.file_text}\n{word} remark w{self.step_count}x.\n"
        if should_rename:
            (self.base.root / self.path).unlink()
            self.path = f"moved/{self.step_count}.md"
        self.base.write_pages({self.path: self.file_text})

    @rule()
    def delete_and_recreate_page(self):
        (self.base.root / self.path).unlink()
        with self.base.open_api(ScriptedSystem()) as kb:
            kb.status()
        self.base.write_pages({self.path: self.file_text})

    @rule(word=st.sampled_from(["Fine", "MAYBE", "BAD"]), section=st.sampled_from([None, "Restoring", "Extra"]))
    def write_note(self, word, section):
        self.step_count += 1
        with self.base.open_api(ScriptedSystem()) as kb:
            status = kb.write(f"{word} note w{self.step_count}x.", self.path, section).status
        previous_text = self.file_text
        self.file_text = self.base.read_file(self.path)
        assert (status == "written") == (f"w{self.step_count}x" in self.file_text) == (word != "BAD")
        assert set(previous_text.splitlines()) <= set(self.file_text.splitlines())

    @rule()
    def move_page(self):
        self.step_count += 1
        with self.base.open_api(ScriptedSystem()) as kb:
            self.path = kb.move(self.path, f"moved/{self.step_count}.md").path

    @rule()
    def commit_pages(self):
        self.base.commit_all()

    @rule()
    def repeat_init(self):
        init(self.base.root)

    @rule()
    def restore_page(self):
        if "BAD" in self.file_text:
            with self.base.open_api(ScriptedSystem()) as kb:
                kb.restore(self.path)
            self.file_text = self.base.read_file(self.path)

    @invariant()
    def assert_only_blocked_text_is_withheld(self):
        with self.base.open_api(ScriptedSystem()) as kb:
            assert "BAD" not in dump_agent_responses(kb, self.path)
            served_text = kb.read(self.path).content
        assert all(line in served_text for line in (ORIGINAL_TEXT + self.file_text).splitlines() if "BAD" not in line)


TestTrackerStateMachine = TrackerStateMachine.TestCase
TestTrackerStateMachine.settings = settings(max_examples=25, stateful_step_count=12)
