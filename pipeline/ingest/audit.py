"""Implements `audit`: rechecks every sentence that cites one source, by default the least recently audited one."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from pipeline.errors import PeripheralError
from pipeline.ingest import extract, normalizer
from pipeline.ingest.journal import Journal
from pipeline.ingest.pages import PRIVATE_LINK_LABEL
from pipeline.ingest.runs import execute_run
from pipeline.ingest.usage import UsageTracker
from pipeline.markdown.links import replace_links
from pipeline.markdown.units import Unit, split_units
from pipeline.progress import create_progress_bar
from pipeline.results import Held, Run
from pipeline.settings import Settings
from pipeline.sources.grounding.checker import find_unsupported_units
from pipeline.sources.grounding.claims import extract_statements, parse_claim, replace_links_with_labels
from pipeline.sources.grounding.source_text import SourceText
from pipeline.trust.records import Citation
from pipeline.write.cited_sources import CitedSource, SourceFinder
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

# The source name for the base's own pages, which a write may cite.
BASE_PAGES_SOURCE = "."


def run_audit(writer: PageWriter, state_directory: Path, settings: Settings, source_name: str | None) -> Run:
    """A citation that passes is renewed. One that fails is marked stale, and the next ingest rewrites its page."""
    run = Run(time.time(), kind="audit")
    existing_paths = writer.ledger.get_stamps()
    citations = [
        citation
        for citation in writer.ledger.get_citations()
        if citation.writer != "maintain" and citation.path in existing_paths
    ]
    source_names = sorted({_get_source_name(citation) for citation in citations})
    if source_name and source_name not in source_names:
        raise PeripheralError(f"no page cites a source named {source_name}")

    def audit_source(journal: Journal) -> None:
        name = source_name or min(
            source_names, key=lambda candidate: journal.get_timestamp(f"audit of {candidate}"), default=""
        )
        usage_tracker, finder = UsageTracker(journal, settings, run), SourceFinder(writer, state_directory, settings)
        source_citations = [citation for citation in citations if _get_source_name(citation) == name]
        source_citations.sort(key=lambda citation: citation.source)
        # The citations are sorted by item, so an item with several pages is loaded only once.
        load_source = lru_cache(maxsize=1)(partial(_load_source, finder))
        run.note = f"the source {name}" if name != BASE_PAGES_SOURCE else "the base's own pages as sources"
        with create_progress_bar("Auditing", len(source_citations), "page") as progress_bar:
            for citation in source_citations:
                usage_tracker.item_key = f"audit of {name}"
                _audit_citation(citation, writer, load_source, usage_tracker)
                progress_bar.update()
        journal.delete_cached_replies(f"audit of {name}")
        journal.set_timestamp(f"audit of {name}")

    return execute_run(state_directory, run, audit_source)


def _get_source_name(citation: Citation) -> str:
    return citation.source.partition(":")[0] if citation.file else BASE_PAGES_SOURCE


def _load_source(finder: SourceFinder, name: str) -> tuple[CitedSource, SourceText]:
    """A page contains the normalized text of its source, so both the original and normalized text are evidence."""
    if not (source := finder.find_source(name)):
        raise WriteRefusedError(f"the source {name} is no longer declared")
    text = normalizer.convert_to_markdown(source.trusted_text, Path(source.file).suffix, finder.settings.lint)
    return source, SourceText(f"{text}\n\n{normalizer.normalize_page(text, finder.settings.lint)}")


def _audit_citation(
    citation: Citation,
    writer: PageWriter,
    load_source: Callable[[str], tuple[CitedSource, SourceText]],
    usage_tracker: UsageTracker,
) -> None:
    run = usage_tracker.run
    try:
        source, source_text = load_source(citation.source)
        page = writer.get_served_text(citation.path)
    except (WriteRefusedError, PeripheralError) as error:
        run.skipped.append(Held(citation.path, str(error)))
        return
    page_keys = {unit.key for unit in split_units(page)}
    ignored_units = {
        unit
        for unit in split_units(citation.text)
        if unit.key not in page_keys or _is_generated_by_ingest(unit, citation, source_text)
    }
    checker = usage_tracker.get_checker()
    unsupported = find_unsupported_units(citation.text, source_text, checker, ignored_units=ignored_units)
    if citation.path not in run.checked:
        run.checked.append(citation.path)
    if unsupported:
        run.dropped.append(Held(citation.path, f"{len(unsupported)} sentences have no support in {citation.source}"))
        usage_tracker.journal.reset_item(citation.source)
    if line_numbers := _find_contradicting_lines(page, citation):
        run.dropped.append(Held(citation.path, f"line {line_numbers[0]} was changed to contradict {citation.source}"))
    # A changed item may contain facts that its page lacks, so only ingest can renew that citation.
    is_renewable = citation.writer != "ingest" or source.content_hash == citation.hash
    if is_renewable and not unsupported and not line_numbers:
        updated_citation = replace(citation, hash=source.content_hash, time=time.time())
    else:
        updated_citation = replace(citation, hash="")
    with writer.tracker.lock, writer.ledger.begin_transaction():
        if citation in writer.ledger.get_citations(path=citation.path):
            writer.ledger.save_citations([updated_citation])


def _is_generated_by_ingest(unit: Unit, citation: Citation, source_text: SourceText) -> bool:
    """Ingest generates the title, the link to the next part, and the labels of links between pages."""
    if citation.writer != "ingest":
        return False
    masked_text = replace_links(unit.key, lambda link: PRIVATE_LINK_LABEL if link.is_local else None)
    is_copy = PRIVATE_LINK_LABEL in masked_text and source_text.has_sentence_matching(
        replace_links_with_labels(masked_text).split(PRIVATE_LINK_LABEL)
    )
    return is_copy or extract.is_generated_unit(unit)


def _find_contradicting_lines(page: str, citation: Citation) -> list[int]:
    """Return the line numbers in `page` where a derived sentence was replaced with one that contradicts it."""
    page_units, derived_units = (
        {replace_links_with_labels(unit.key): unit for unit in extract_statements(text)}
        for text in (page, citation.text)
    )
    removed_claims = [parse_claim(sentence) for sentence in derived_units if sentence not in page_units]
    return [
        unit.line
        for sentence, unit in page_units.items()
        if sentence not in derived_units and any(map(parse_claim(sentence).contradicts, removed_claims))
    ]
