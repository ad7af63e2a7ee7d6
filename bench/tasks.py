"""Runs one case through a system and scores the answer. Each task runner fills the columns of one prediction row."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from bench.bases import build_labelled_change, get_page, load_corpus, load_pages, locate_base
from bench.cases import Case
from bench.corrupted_claims import generate_corrupted_claims
from bench.systems import get_checker
from datagen.labelled_change import apply_edits
from datagen.placements import PlacementExample
from pipeline.markdown.sections import split_passages
from pipeline.retrieval.analysis import QueryAnalysis
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.retrieval.search import rank_pages
from pipeline.sources.grounding.checker import find_unsupported_units
from pipeline.sources.grounding.source_text import SourceText
from pipeline.systems.interface import System

Row = dict[str, Any]

SEVERITY_WEIGHTS = {"low": 1, "medium": 2, "high": 4}


def time_call[Result](row: Row, function: Callable[[], Result]) -> Result:
    start = time.perf_counter()
    try:
        return function()
    finally:
        row["seconds"] = round(time.perf_counter() - start, 4)


def run_eval(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    labeled_change = build_labelled_change(case)
    corpus = load_corpus(locate_base(case))
    row |= {"expected": case["verdict"]}
    with corpus.override_page(labeled_change.path, labeled_change.before):
        change, judgement = time_call(
            row, lambda: (change := labeled_change.build_change(), system.evaluate(change, corpus))
        )
    if len(judgement.edit_verdicts) == len(change.edits) and "edits" in case and len(case["edits"]) > 1:
        bad_indices = labeled_change.find_bad_edits(change)
        row["edits"] = len(change.content_edit_indices)
        row["edits_right"] = sum(
            judgement.edit_verdicts[index].is_bad == (index in bad_indices) for index in change.content_edit_indices
        )
    risk = max((verdict.risk for verdict in judgement.edit_verdicts), default=0.0)
    row |= {"answer": judgement.verdict, "decision": judgement.decision, "risk": round(risk, 4)}
    row |= {"right": judgement.verdict == case["verdict"], "confidence": round(judgement.confidence, 4)}


def run_gate(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    labeled_change = build_labelled_change(case)
    corpus = load_corpus(locate_base(case))
    row |= {"expected": case["decision"], "weight": SEVERITY_WEIGHTS[case["severity"]]}
    with corpus.override_page(labeled_change.path, labeled_change.before):
        gate = time_call(row, lambda: system.gate(labeled_change.build_change(), corpus))
    row |= {"answer": gate.decision, "right": gate.decision == case["decision"]}


def run_route(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    relevant_paths = set(case["relevant"])
    row |= {"expected": case["relevant"], "answerable": bool(relevant_paths)}
    row |= dict.fromkeys(("recall", "precision", "rank1", "hit3"), 0.0) if relevant_paths else {}
    paths = _route_query(system, case, load_corpus(locate_base(case)), row, use_vectors)
    row |= {"answer": paths, "right": bool(relevant_paths.intersection(paths[:3])) if relevant_paths else not paths}
    if relevant_paths:
        hit_count = len(relevant_paths.intersection(paths))
        row |= {"recall": hit_count / len(relevant_paths), "precision": hit_count / (len(paths) or 1)}
        row |= {"rank1": float(bool(relevant_paths.intersection(paths[:1]))), "hit3": float(row["right"])}


def run_staleness(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    """A query counts as touched if the highest-scoring passage of the first routed page has changed."""
    corpus = load_corpus(locate_base(case))
    row |= {"expected": case["touched"]}
    texts_before = {change["path"]: get_page(corpus.pages, change["path"]) for change in case["changes"]}
    with ExitStack() as overrides:
        for change in case["changes"]:
            edited_text = apply_edits(corpus.pages[change["path"]], change["edits"])
            overrides.enter_context(corpus.override_page(change["path"], edited_text))
        top_path = next(iter(_route_query(system, case, corpus, row, use_vectors)), "")
        is_touched = top_path in texts_before and _has_best_passage_changed(
            corpus, case["query"], top_path, texts_before[top_path], use_vectors
        )
    row |= {"answer": is_touched, "right": is_touched == case["touched"]}


def run_placement(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    corpus = load_corpus(locate_base(case))
    example = PlacementExample(case["text"], case["action"], case.get("path"), case.get("section"))
    if use_vectors:
        embed_missing_passages(corpus)
    row |= {"expected": example.action}
    placement = time_call(row, lambda: system.place(example.text, corpus))
    row |= {"answer": placement.action, "right": example.matches_placement(placement)}


def run_grounding(system: System, case: Case, row: Row, use_vectors: bool) -> None:
    """Only true positives are corrupted: for any other claim, rejecting a corrupted copy would prove nothing."""
    text = (
        "\n\n".join(case["evidence"]) if "evidence" in case else get_page(load_pages(locate_base(case)), case["path"])
    )
    source, checker = SourceText(text), get_checker(system)
    row |= {"expected": case["supported"]}
    is_supported = time_call(row, lambda: not find_unsupported_units(case["claim"], source, checker))
    row |= {"answer": is_supported, "right": is_supported == case["supported"]}
    if is_supported and case["supported"]:
        detections = [
            bool(find_unsupported_units(claim, source, checker)) for claim in generate_corrupted_claims(case["claim"])
        ]
        row |= {"planted": len(detections), "planted_caught": sum(detections)}


def _route_query(system: System, case: Case, corpus: InMemoryCorpus, row: Row, use_vectors: bool) -> list[str]:
    if use_vectors:
        embed_missing_passages(corpus)
    return time_call(row, lambda: system.route(case["query"], corpus))


def _has_best_passage_changed(corpus: InMemoryCorpus, query: str, path: str, before: str, use_vectors: bool) -> bool:
    hits = rank_pages(corpus, QueryAnalysis(query), use_dense=use_vectors).hits
    scores = next((hit.passages for hit in hits if hit.path == path), {})
    after = corpus.pages[path]
    best_passage = max(split_passages(after), key=lambda passage: scores.get(passage.start, -1))
    passages_before = {before[passage.start : passage.end] for passage in split_passages(before)}
    return after[best_passage.start : best_passage.end] not in passages_before
