import re
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CHECKOUT, ORIGINAL_TEXT, PAGE, TemporaryBase

from bench.bases import load_pages
from bench.cases import DATA_DIRECTORY
from pipeline import init
from pipeline.markdown.sections import split_passages
from pipeline.models.embedded.embedder import Embedder
from pipeline.retrieval import search
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.retrieval.search import rank_pages, search_pages
from pipeline.storage.paths import get_state_directory

EDGE_CASE_PAGES = {
    "笔记.md": "# 笔记\n\n今天学习数据库索引。\n",
    "adr/twelve.md": "# Queues\n\nADR-0012 says that we use one queue.\n",
    "adr/thirteen.md": "# Caches\n\nADR-0013 says that we cache nothing.\n",
    "failover.md": "---\ntitle: Runbook: failover\naliases: [switcheroo]\n---\n\nPromote the standby.\n",
}


@pytest.fixture
def kb(uninitialized_base):
    uninitialized_base.write_pages(EDGE_CASE_PAGES)
    init(uninitialized_base.root)
    with uninitialized_base.open_api() as knowledge_base:
        yield knowledge_base


@pytest.mark.parametrize(
    "query, expected_path",
    [
        ("数据库", "笔记.md"),
        ("ADR-0012", "adr/twelve.md"),
        ('"ADR-0012" AND -(', "adr/twelve.md"),
        ("switcheroo", "failover.md"),
        ("CREPES", "cuisine/crêpes.md"),
        ("Wie lange werden Sicherungen aufbewahrt?", PAGE),
    ],
)
def test_route_ranks_expected_page_first(kb, query, expected_path):
    assert kb.route([query])[0][0] == expected_path


@settings(max_examples=40)
@given(query=st.text(min_size=1).filter(str.strip))
def test_query_accepts_arbitrary_text(kb, query):
    answer = kb.query(query)
    assert answer.results or "Nothing" in answer.note


@pytest.mark.parametrize("budget", [120, 400, 2000])
def test_query_respects_token_budget_and_reports_omitted_sections(tmp_path, budget):
    handbook = TemporaryBase(tmp_path / "handbook")
    pages = load_pages(DATA_DIRECTORY / "bases/company-handbook")
    handbook.write_pages(pages)
    init(handbook.root)
    with handbook.open_api() as kb:
        answer = kb.query("What can I claim as a travel expense?", budget)
    top_result = answer.results[0]
    assert answer.tokens <= budget and top_result.content and top_result.summary
    assert all(line in pages[top_result.path] for line in top_result.content.splitlines() if line != "[…]")
    assert top_result.left_out or top_result.content.split() == pages[top_result.path].split()


def test_page_edit_embeds_only_changed_passage(uninitialized_base, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.models.embedded.output_cache.get_cache_directory", lambda: tmp_path / "cache")
    init(uninitialized_base.root)
    embedded_texts = []
    original_embed_texts = Embedder.embed_texts

    def record_and_embed(self, texts, max_tokens):
        embedded_texts.extend(texts)
        return original_embed_texts(self, texts, max_tokens)

    monkeypatch.setattr(Embedder, "embed_texts", record_and_embed)
    uninitialized_base.write_pages({PAGE: ORIGINAL_TEXT.replace("storage team", "**storage** team")})
    with uninitialized_base.open_api() as kb:
        kb.query("Who answers questions about backups?")
    assert len(split_passages(ORIGINAL_TEXT)) == 3
    assert [text for text in embedded_texts if text != "Who answers questions about backups?"] == [
        "Backups. Owners. The **storage** team answers questions about backups."
    ]


def test_route_ranks_pinned_topic_pages_first(uninitialized_base, kb):
    (get_state_directory(uninitialized_base.root) / "topics.yaml").write_text(
        "adr/thirteen.md: [metrics port, 监控]\ngone.md: [metrics]\n"
    )
    with uninitialized_base.open_api() as reopened_kb:
        pinned_paths, unpinned_paths = reopened_kb.route(["Which metrics port?", "metrics endpoint"])
    assert (pinned_paths[:2], unpinned_paths[0]) == (["adr/thirteen.md", "ops/network.md"], "ops/network.md")


def test_route_matches_anchor_text_to_link_target(uninitialized_base):
    index_text = (
        "# Index\n\n"
        + "Other words fill this page. " * 40
        + "See [the zorblat](ops/network.md) and [[backups|the quuxle]].\n"
    )
    uninitialized_base.write_pages({"index.md": index_text})
    init(uninitialized_base.root, "heuristic")
    with uninitialized_base.open_api() as kb:
        assert "ops/network.md" in kb.route(["zorblat"])[0] and PAGE in kb.route(["quuxle"])[0]


@pytest.fixture
def staff_corpus():
    corpus = InMemoryCorpus(load_pages(CHECKOUT / "datagen/bases/university-staff"))
    embed_missing_passages(corpus)
    return corpus


# On x86 without VNNI, int8 products saturate, which moves one query's score just across the abstention threshold.
HAS_INT8_SATURATION = sys.platform == "linux" and bool(
    re.search(r"^flags(?!.*vnni)", Path("/proc/cpuinfo").read_text(), re.M)
)
XFAIL_ON_INT8_SATURATION = pytest.mark.xfail(HAS_INT8_SATURATION, reason="int8 saturation")


@pytest.mark.parametrize(
    "query",
    [
        "is there a dress code",
        pytest.param("do staff get a gym membership", marks=XFAIL_ON_INT8_SATURATION),
        "tune a ukulele",
    ],
)
def test_search_abstains_on_unanswerable_query(staff_corpus, query):
    assert not search_pages(staff_corpus, query) and rank_pages(staff_corpus, QueryAnalysis(query)).hits


@pytest.mark.parametrize(
    "query, expected_path",
    [
        ("my daughter has chickenpox, can I stay home with her", "people/leave.md"),
        ("Wie viele Urlaubstage bekomme ich?", "people/leave.md"),
        ("puis-je accepter un cadeau d'un fournisseur ?", "conduct/ethics.md"),
        ("watercooler", "conduct/chat-and-email.md"),
    ],
)
def test_search_matches_paraphrases_other_languages_and_single_keywords(staff_corpus, query, expected_path):
    assert expected_path in [hit.path for hit in search_pages(staff_corpus, query)[:3]]


def test_search_does_not_abstain_on_partially_embedded_corpus():
    corpus = InMemoryCorpus(EDGE_CASE_PAGES)
    embed_missing_passages(corpus, max_passages=1)
    assert search_pages(corpus, "tune a ukulele")


def test_search_matches_in_single_passage_corpus():
    corpus = InMemoryCorpus({"backups.md": "# Backups\n\nBackups are kept for thirty days.\n"})
    embed_missing_passages(corpus)
    assert [hit.path for hit in search_pages(corpus, "How long do we retain backups?")] == ["backups.md"]


def test_query_is_analyzed_and_ranked_once(base, monkeypatch):
    spies = {name: Mock(wraps=getattr(search, name)) for name in ("QueryAnalysis", "rank_pages")}
    for name, spy in spies.items():
        monkeypatch.setattr(search, name, spy)
    with base.open_api() as kb:
        assert kb.query("How long are backups kept?").results[0].path == PAGE
    assert [spy.call_count for spy in spies.values()] == [1, 1]
