"""The result types of the API. Only `Diff` contains withheld text."""

from dataclasses import dataclass, field, replace
from typing import Literal

from pipeline.judge.verdicts import Decision, EvidenceSentence, Verdict
from pipeline.markdown.tiers import Tier
from pipeline.systems.interface import PlacementAction


@dataclass(frozen=True)
class Page:
    """`hash` covers the whole served page. `unverified` stays true after an annotated edit's `notice` is cleared."""

    path: str
    decision: Decision
    notice: str | None
    unverified: bool
    hash: str
    content: str


@dataclass(frozen=True)
class FactChange:
    """The statement at `line`, which starts with `current`, replaced `previous` on the local day `date`."""

    line: int
    current: str
    previous: str
    date: str


@dataclass(frozen=True)
class Trust:
    """`depth` is 0 for no source, 1 for first-hand, 2 for cited and verified. The counts are of independent pages."""

    depth: int
    supported_by: int
    contradicted_by: int
    changes: tuple[FactChange, ...] = ()


@dataclass(frozen=True)
class Result(Page):
    summary: str
    left_out: tuple[str, ...]
    trust: Trust


@dataclass(frozen=True)
class Answer:
    results: list[Result]
    tokens: int
    note: str | None


@dataclass(frozen=True)
class PageChange:
    """`proposals` are the IDs of the withheld writes to this page, which need not exist yet."""

    path: str
    verdict: Verdict
    decision: Decision
    confidence: float
    notice: str | None
    renamed_from: str | None = None
    approved: bool = False
    proposals: tuple[str, ...] = ()

    def mark_approved(self) -> PageChange:
        return replace(self, decision="serve", notice=None, approved=True)


@dataclass(frozen=True)
class OutdatedPage:
    path: str
    notice: str


@dataclass(frozen=True)
class Status:
    """`out_of_date` lists the pages with a contradicted statement, a pending update or a stale source."""

    changes: list[PageChange]
    out_of_date: list[OutdatedPage] = field(default_factory=list)


@dataclass(frozen=True)
class ConflictPassage:
    """`date` is the local day on which `text` was first served. It `is_outdated` if the other passage is newer."""

    path: str
    line: int
    text: str
    date: str
    is_outdated: bool


@dataclass(frozen=True)
class Conflict:
    """The newer of the two `passages` is first."""

    passages: list[ConflictPassage]
    probability: float


@dataclass(frozen=True)
class ShownEdit:
    """Edits with the same `id` are reviewed together. It is None if only the whole page can be reviewed."""

    decision: Decision
    reason: str
    risk: float
    heading: str
    line: int
    old: str
    new: str
    evidence: tuple[EvidenceSentence, ...]
    comment: str
    id: str | None = None
    is_proposal: bool = False


@dataclass(frozen=True)
class Diff:
    """`new_text` is set only for a page that is unverified as a whole."""

    path: str
    version: str | None
    verdict: Verdict
    decision: Decision
    edits: list[ShownEdit]
    new_text: str | None


@dataclass(frozen=True)
class Undone:
    """`action` is what had been done to `paths`."""

    action: LogAction
    paths: list[str]


@dataclass(frozen=True)
class LogEntry:
    time: str
    action: LogAction
    path: str
    version: str | None
    verdict: Verdict
    decision: Decision
    renamed_from: str | None
    commit: str | None
    author: str | None
    message: str | None


@dataclass(frozen=True)
class Written:
    """The result of a write. `hash` is that of the served page after the write, and `reason` describes what to fix.

    If `status` is "conflict", `content` is the current text of the page. A "refused" write that was kept for
    review has the ID of its `proposal`.
    """

    status: Literal["written", "unchanged", "refused", "conflict"]
    action: PlacementAction | None
    path: str | None
    hash: str | None = None
    decision: Decision | None = None
    reason: str | None = None
    content: str | None = None
    proposal: str | None = None


@dataclass(frozen=True)
class Done:
    """The result of a move, removal or capture. `relinked` lists the pages whose links a move rewrote."""

    status: Literal["written", "refused"]
    path: str
    reason: str | None = None
    relinked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Edge:
    """An edge of kind `concept` is inferred by `maintain`, and is not a link in any file."""

    source: str
    target: str
    kind: Literal["link", "concept"]


@dataclass(frozen=True)
class Wanted:
    name: str
    linked_from: list[str]
    mentioned_in: list[str]


@dataclass(frozen=True)
class Graph:
    """`queue` lists the pages that are referenced but missing. `totals` has each list's length before any limit."""

    links: list[Edge]
    orphans: list[str]
    queue: list[Wanted]
    totals: dict[str, int]


@dataclass(frozen=True)
class Maintained:
    """If `dry_run` is true, the counts are of pending work, estimated from the pages that were already processed."""

    dry_run: bool
    pages_read: int
    questions: int
    concepts: int
    written: list[str]
    removed: list[str]
    skipped: list[str]


@dataclass(frozen=True)
class Initialised:
    """`created` is false if the base already had a ledger, in which case no new text was trusted."""

    root: str
    state: str
    pages: int
    created: bool


@dataclass(frozen=True)
class Call:
    time: float
    role: str
    model: str
    prompt_tokens: int
    reply_tokens: int
    cost: float


@dataclass(frozen=True)
class Held:
    item: str
    cause: str


@dataclass
class Run:
    """The `status` of a killed run remains "running". In a dry run, `tokens` and `cost` are estimates.

    `owed` lists the pending items, and `resumes` is the timestamp at which a "parked" or "capped" run can resume.
    `dropped` lists the text that the checker or the judge removed from a page.
    `is_news` is false if no item had changed.
    """

    started: float
    status: Literal["running", "finished", "parked", "capped", "failed", "busy", "dry_run"] = "running"
    kind: Literal["ingest", "audit"] = "ingest"
    id: int = 0
    seconds: float = 0.0
    written: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    owed: list[str] = field(default_factory=list)
    quarantined: list[Held] = field(default_factory=list)
    skipped: list[Held] = field(default_factory=list)
    dropped: list[Held] = field(default_factory=list)
    is_news: bool = False
    resumes: float | None = None
    note: str = ""
    calls: list[Call] = field(default_factory=list)
    tokens: int = 0
    cost: float = 0.0

    def compute_totals(self) -> Run:
        tokens = sum(call.prompt_tokens + call.reply_tokens for call in self.calls)
        return replace(self, tokens=tokens, cost=round(sum(call.cost for call in self.calls), 6))


@dataclass(frozen=True)
class Problem:
    path: str
    line: int
    rule: str
    message: str


@dataclass(frozen=True)
class About:
    """`expires` is the timestamp at which a page with citations is due for a recheck. `caveat` says why it is stale."""

    path: str
    title: str
    decision: Decision
    tier: Tier
    depth: int
    is_derived: bool
    is_transcript: bool
    sources: list[str]
    expires: float | None
    caveat: str | None


@dataclass(frozen=True)
class Published:
    """`held` lists the pages that are marked as public but were excluded, fully or partially."""

    pages: list[str]
    removed: list[str]
    held: list[Held]


@dataclass(frozen=True)
class Timer:
    """Installing writes `files` and runs `start`, and uninstalling runs `stop`. `stdin` is the commands' input."""

    system: str
    files: dict[str, str] = field(default_factory=dict)
    start: list[list[str]] = field(default_factory=list)
    stop: list[list[str]] = field(default_factory=list)
    stdin: str = ""


LogAction = Literal[
    "trusted",
    "created",
    "edited",
    "written",
    "derived",
    "renamed",
    "deleted",
    "approved",
    "rejected",
    "restored",
    "undone",
    "forgotten",
]
