"""The `System` protocol, with one method per task. The pipeline and the benchmark use the same implementations."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pipeline.judge.edits import Change
from pipeline.judge.verdicts import Gate, Judgement
from pipeline.retrieval.corpus import CorpusView

MAX_ROUTED_PAGES = 5


class System(Protocol):
    """Each method raises `ModelError` if its model fails."""

    def evaluate(self, change: Change, corpus: CorpusView) -> Judgement: ...

    def route(self, query: str, corpus: CorpusView) -> list[str]:
        """The paths of the pages that answer `query`, in rank order; empty if no page does."""

    def gate(self, change: Change, corpus: CorpusView) -> Gate: ...

    def place(self, text: str, corpus: CorpusView) -> Placement: ...


PlacementAction = Literal["new_file", "new_section", "extend_section", "duplicate"]


@dataclass(frozen=True)
class Placement:
    """`section` is the heading path of the section to extend, such as `Setup > Linux`."""

    action: PlacementAction
    path: str | None = None
    section: str | None = None
