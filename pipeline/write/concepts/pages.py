"""Maintains a page for exactly those concepts that a trusted, non-derived sentence defines."""

import time
from dataclasses import replace
from functools import cached_property, partial

from pipeline.errors import ModelError
from pipeline.markdown import fields
from pipeline.markdown.links import format_link
from pipeline.markdown.tiers import get_strictest_tier
from pipeline.markdown.words import contains_phrase
from pipeline.retrieval.corpus import CorpusView
from pipeline.trust.records import Citation
from pipeline.write import gates, naming
from pipeline.write.concepts import names
from pipeline.write.concepts.caching_curator import CachingCurator
from pipeline.write.concepts.curator import Curator
from pipeline.write.concepts.grouping import Concept
from pipeline.write.derive import remove_derived_text, save_derived_text
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

CONCEPT_DIRECTORY = "concepts"
_MAX_CANDIDATE_SENTENCES = 8
_MAX_MENTIONS = 30


class ConceptPageWriter:
    def __init__(
        self, writer: PageWriter, corpus: CorpusView, caching_curator: CachingCurator, stale_days: float
    ) -> None:
        self._writer, self._caching_curator = writer, caching_curator
        self._corpus, self._ledger = corpus, writer.ledger
        self._renewal_cutoff = time.time() - stale_days * 86400 / 2

    def sync_pages(self, concepts: list[Concept]) -> tuple[list[str], list[str]]:
        """Return the paths of the pages that were written, and of those that were removed."""
        citations = {citation.path: citation for citation in self._ledger.get_citations(writer="maintain")}
        citations_by_key = {
            names.normalize_name(name): citation
            for citation in citations.values()
            for name in self._get_page_names(citation.path)
        }
        used_keys = {
            names.normalize_name(name)
            for path in self._ledger.get_stamps()
            if path not in citations
            for name in self._get_page_names(path)
        }
        written_paths, retained_paths = [], set()
        for concept in concepts:
            keys = list(map(names.normalize_name, concept.names))
            matches = (citations_by_key[key] for key in keys if key in citations_by_key)
            previous = next((match for match in matches if match.path not in retained_paths), None)
            if used_keys.intersection(keys) and not previous:
                continue
            definition = self._find_definition(concept)
            # A concept page that a person deleted is not recreated.
            if definition is None or (previous and not self._has_page(previous.path)):
                retained_paths |= {previous.path} if previous else set()
            elif definition:
                # The page title is the name that occurs in the definition.
                concept.names.sort(key=partial(contains_phrase, definition[1]), reverse=True)
                citation = self._build_citation(concept, previous, *definition)
                retained_paths.add(citation.path)
                used_keys.update(keys)
                if self._save_page(concept, citation, previous):
                    written_paths.append(citation.path)
        obsolete = [citations[path] for path in citations if path not in retained_paths and self._has_page(path)]
        removed_paths = [
            citation.path for citation in obsolete if not self._caching_curator.skipped and self._remove_page(citation)
        ]
        return written_paths, removed_paths

    def _get_page_names(self, path: str) -> list[str]:
        text = self._ledger.get_served_text(path)
        return [naming.get_stem(path), self._titles.get(path, ""), *fields.get_values(text, "aliases")]

    @cached_property
    def _titles(self) -> dict[str, str]:
        return self._corpus.index.get_titles()

    def _has_page(self, path: str) -> bool:
        return bool((record := self._ledger.get_record(path)) and record.seen)

    def _find_definition(self, concept: Concept) -> tuple[str, str] | tuple[()] | None:
        """Return (source path, quote), an empty tuple if `concept` is only mentioned, or None if not yet known."""
        for name in concept.names:
            paths_by_sentence = {
                sentence: path
                for path, page_sentences in concept.mentions.items()
                for sentence, markdown in page_sentences.items()
                if contains_phrase(sentence, name) and gates.is_quotable(self._corpus, path, markdown)
            }
            ranked = sorted(paths_by_sentence, key=lambda sentence: sentence.casefold().find(name.casefold()))
            sentences = ranked[:_MAX_CANDIDATE_SENTENCES]

            def request_definition(curator: Curator, name: str = name, sentences: list[str] = sentences) -> str:
                quote = " ".join(curator.find_definition(name, sentences).removeprefix("> ").split())
                return gates.validate_definition_quote(name, quote, sentences)

            quote = (
                self._caching_curator.get_answer(("define", name, *sentences), request_definition)
                if gates.has_definition_candidates(sentences)
                else ""
            )
            if quote is None:
                return None
            if quote:
                return paths_by_sentence.get(quote) or next(iter(concept.mentions)), quote
        return ()

    def _build_citation(self, concept: Concept, previous: Citation | None, source_path: str, quote: str) -> Citation:
        stem = f"{CONCEPT_DIRECTORY}/{naming.slugify_title(concept.names[0])}"
        path = previous.path if previous else self._writer.find_unused_path(stem, is_derived=True)
        versions = self._writer.get_versions(record := self._ledger.get_record(source_path))

        def format_page_link(target: str) -> str:
            return format_link(self._titles.get(target, target), target, path)

        text = f"# {concept.names[0]}\n\n> {quote}\n\nDefined in {format_page_link(source_path)}.\n"
        if other_paths := [target for target in concept.mentions if target != source_path][:_MAX_MENTIONS]:
            text += "\n## Mentioned in\n\n" + "".join(f"- {format_page_link(target)}\n" for target in other_paths)
        tier = get_strictest_tier(versions)
        return Citation(path, source_path, "maintain", text, record.served if record else "", time.time(), tier)

    def _save_page(self, concept: Concept, citation: Citation, previous: Citation | None) -> bool:
        if previous and previous.time > self._renewal_cutoff and replace(citation, time=previous.time) == previous:
            return False
        if not self._caching_curator.curator:
            return not previous or previous.text != citation.text
        page_fields = {"title": fields.format_value(concept.names[0]), "type": "concept"}
        page_fields |= {"aliases": fields.quote_value(concept.names[1:])} if concept.names[1:] else {}
        try:
            return save_derived_text(self._writer, citation, previous, page_fields).is_changed
        except (WriteRefusedError, ModelError) as error:
            self._caching_curator.record_skip(citation.path, error)
            return False

    def _remove_page(self, citation: Citation) -> bool:
        try:
            return not self._caching_curator.curator or remove_derived_text(self._writer, citation)
        except WriteRefusedError as error:
            self._caching_curator.record_skip(citation.path, error)
            return False
