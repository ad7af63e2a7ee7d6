"""The default curator: regular expressions generate candidates, and the embedded models rank them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import regex

from pipeline.markdown import fields
from pipeline.markdown.links import find_links
from pipeline.markdown.sections import parse_sections
from pipeline.models.embedded.embedder import embed_cached
from pipeline.models.embedded.entailment import compute_entailment_log_odds
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.write.concepts import names
from pipeline.write.concepts.curator import NameComparison

WEIGHTS_FILE = Path(__file__).with_name("definition.json")

_MAX_CONCEPTS = 8
_MAX_CANDIDATES = 40
_MAX_SUMMARY_CANDIDATES = 5
_PROBE_WEIGHT = 0.25
_MIN_DEFINITION_LOG_ODDS = 2.0
_ARTICLE = r"(?:(?:[Aa]n?|[Tt]he|[Ll]es?|[Ll]a|[Uu]ne?|[Dd](?:er|ie|as)|[Ee]ine?|[Ee]l) |[Ll]['’])?"
# Verb phrases that occur in definitions. Most matching sentences are not definitions, so the models filter them.
_DEFINITION_VERB = (
    r"(?:is|are) (?:an?|the|when|about|defined as)|are(?= \w+(?<!ed|ly|ing|en)\b(?: \w+)?s\b)"
    r"|refers? to|means|stands for"
    r"|est (?:une?|le|la|l(?=['’]))|sont (?:des|les)|désigne(?:nt)?|signifie|ist (?:eine?|der|die|das)|bezeichnet"
    r"|es (?:una?|el|la)|son (?:los|las)"
)
_SUBJECT = regex.compile(
    rf"^{_ARTICLE}([^\s,:()]+(?: [^\s,:()]+){{0,3}}?)(?: \(([^()]{{2,50}})\))?"
    rf"(?:,[^,]{{3,60}},)? (?:{_DEFINITION_VERB})\b"
)
_UNSPACED_SUBJECT = regex.compile(r"^([^\s，。、]{2,16}?)(?:是|指|とは|は)")
_EMPHASIS = regex.compile(r"(?<![\w*])(\*{1,2}|_{1,2})([^*_\n]{2,60})\1(?![\w*])|[「《]([^」》]{2,16})[」》]")
_PROPER_NOUN = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}[\w+#]*(?:[ /.-]\p{Lu}[\w+#]*){0,3}")
# A phrase that contains one of these pronouns, determiners or other function words is not a concept name.
_FUNCTION_WORD = regex.compile(
    r"\b(?:this|that|these|those|it|its|there|here|they|their|we|our|you|your|he|she|his|her|what|which|who|how|why|when"
    r"|where|however|while|once|after|because|please|also|or|no|be|is"
    r"|if|each|every|some|any|all|both|many|most|another|other|one|such|following|below|above|but|and|not|the|to"
    r"|ce|cet|cette|ces|cela|ceci|il|ils|elles?|on|nous|vous|notre|votre|chaque|tout|si|qui|que|ne|dies|diese[rs]?|esto?)\b"
    r"|^(?:这|那|它|これ|それ|この)",
    regex.I,
)


class EmbeddedCurator:
    def extract_concepts(self, title: str, text: str) -> tuple[str, list[str]]:
        sentences = [
            replace_links_with_labels(unit.key) for unit in extract_statements(text) if unit.kind == "paragraph"
        ]
        summaries = [sentence for sentence in sentences if 20 <= len(sentence) <= 300 and not sentence.endswith(":")]
        summaries = summaries[:_MAX_SUMMARY_CANDIDATES]
        counts = Counter(
            name
            for name in _generate_candidates(text)
            if names.is_concept_name(name) and not _FUNCTION_WORD.search(name)
        )
        # A topic of the page occurs in it more than once.
        folded_text = text.casefold()
        recurring_names = (
            name for name, count in counts.most_common() if count > 1 and folded_text.count(name.casefold()) > 1
        )
        candidates = list(islice(recurring_names, _MAX_CANDIDATES))
        page_embedding = embed_cached([f"{title}. {' '.join(sentences)}"], 160)[0]
        similarities = np.einsum("td,d->t", embed_cached([title, *summaries, *candidates], 64), page_embedding)[1:]
        # Among sentences with similar scores, the earliest is the most likely to be the intended summary.
        best_index = max(range(len(summaries)), key=lambda index: similarities[index] - 0.02 * index, default=None)
        scores = {
            name: similarity + 0.02 * np.log(counts[name])
            for name, similarity in zip(candidates, similarities[len(summaries) :], strict=True)
        }
        summary = "" if best_index is None else summaries[best_index]
        return summary, sorted(scores, key=lambda name: -scores[name])[:_MAX_CONCEPTS]

    def compare_names(self, first: str, second: str, context: Sequence[str]) -> NameComparison:
        if names.normalize_name(first) == names.normalize_name(second):
            return "same"
        if regex.sub(r"[^+#\d]", "", first) != regex.sub(r"[^+#\d]", "", second):
            return "different"
        alias_phrases = f"{first} ({second})".casefold(), f"{second} ({first})".casefold()
        is_alias = any(phrase in sentence.casefold() for phrase in alias_phrases for sentence in context)
        return "same" if is_alias else "unclear"

    def find_definition(self, name: str, sentences: Sequence[str]) -> str:
        candidates = [
            sentence
            for sentence in sentences
            if names.normalize_name(name) in map(names.normalize_name, _extract_subjects(sentence))
        ]
        if not candidates:
            return ""
        hypothesis = f"This is a definition of {name}."
        log_odds = compute_entailment_log_odds([(sentence, hypothesis) for sentence in candidates])
        log_odds += _PROBE_WEIGHT * compute_definition_log_odds([(name, sentence) for sentence in candidates])
        return candidates[int(log_odds.argmax())] if log_odds.max() >= _MIN_DEFINITION_LOG_ODDS else ""


def embed_definitions(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """Embed each (name, sentence) pair with the name masked, so that the vector reflects form rather than subject."""
    masked = [regex.sub(regex.escape(name), "X", sentence, count=1, flags=regex.I) for name, sentence in pairs]
    return embed_cached(masked, 64)


def compute_definition_log_odds(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    *weights, bias = _load_weights()
    log_odds: np.ndarray = np.einsum("sd,d->s", embed_definitions(pairs), np.array(weights)) + bias
    return log_odds


@cache
def _load_weights() -> list[float]:
    return list(json.loads(WEIGHTS_FILE.read_bytes()))


def _extract_subjects(sentence: str) -> list[str]:
    """Return the subject of `sentence`, and any alias that follows it in parentheses."""
    match = _SUBJECT.match(sentence) or _UNSPACED_SUBJECT.match(sentence)
    return [group for group in match.groups() if group] if match else []


def _generate_candidates(text: str) -> Iterator[str]:
    """Yield a candidate name once per weak signal in `text`, and twice per strong signal."""
    yield from 2 * fields.get_values(text, "concepts")
    yield from 2 * [
        link.target.rpartition("/")[2] for link in find_links(text) if link.is_wikilink and not link.is_embed
    ]
    yield from (section.heading.title for section in parse_sections(text))
    for unit in extract_statements(text):
        yield from 2 * _extract_subjects(replace_links_with_labels(unit.key))
        yield from (match[2] or match[3] for match in _EMPHASIS.finditer(unit.body))
        yield from _PROPER_NOUN.findall(replace_links_with_labels(unit.key)) if unit.kind != "row" else ()
