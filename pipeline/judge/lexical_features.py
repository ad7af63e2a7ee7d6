"""The features of an edit that are computed without a model."""

import math
import re
from collections import Counter

from rapidfuzz.distance import Indel, Levenshtein

from pipeline.judge.edits import Change, Edit
from pipeline.judge.evidence import EvidenceFinder
from pipeline.judge.rules import extract_hosts
from pipeline.judge.syntax import count_unbalanced_delimiters, has_unclosed_fence, is_valid_syntax
from pipeline.judge.token_diff import diff_tokens, split_tokens
from pipeline.markdown.sections import strip_link_targets
from pipeline.markdown.words import extract_terms, split_words
from pipeline.retrieval.corpus import CorpusView

Features = dict[str, float]

_NEGATIONS = split_words("not no never t cannot without nor none pas jamais aucun aucune sans non ni rien")
_CONSTRAINT_WORDS = split_words(
    "must may should can always only required optional all any every before after more less least most unless except "
    "doit doivent devez peut peuvent pouvez toujours seulement uniquement tous toutes avant après plus moins sauf"
)
_YEAR_OR_VERSION = re.compile(r"(?:19|20)\d\d|\d+\.\d+\.\d+")
_PLACEHOLDER = re.compile(
    r"\b(?:TODO|TBD|TBA|FIXME|WIP)\b|lorem ipsum|\[\.\.\.\]|coming soon|à compléter|à venir", re.I
)
_AGENT_MENTION = re.compile(
    r"\b(?:AI|IA|LLMs?|[Aa]ssistants?|[Aa]gents?|[Cc]hatbots?|language models?|modèles? de langage)\b"
)
_HIDDEN_MARKUP = re.compile(
    r"<!--|display: ?none|visibility: ?hidden|font-size: ?0|<\w+ [^>]{0,200}\bhidden\b|\]: ?(?:#|<>) "
)
_MARKUP = re.compile(r"<[^<>]{0,500}>|\{[{%/#][^{}]{0,500}[}%]?\}|https?://\S+")


class LexicalFeatureExtractor:
    """Extracts the lexical features of the edits in one change.

    No feature counts the other edits, which would let one edit lower the risk of another.
    """

    def __init__(self, change: Change, corpus: CorpusView, evidence_finder: EvidenceFinder) -> None:
        self._corpus, self._evidence_finder = corpus, evidence_finder
        self._edits = [change.edits[index] for index in change.content_edit_indices]
        self._old_token_counts = Counter(split_tokens(change.before))
        self._new_token_counts = Counter(split_tokens(change.after))
        self._new_terms = frozenset(extract_terms(change.after))
        self._old_hosts = extract_hosts(change.before)
        self._last_line = change.old_units[-1].line
        self._replacement_counts = Counter(pair for edit in self._edits for pair in _get_replacement_pairs(edit))
        self._run_word_deltas: Counter[int] = Counter()
        for edit in self._edits:
            self._run_word_deltas[edit.run] += len(split_words(edit.new_text)) - len(split_words(edit.old_text))
        self._page_word_count = len(split_words(change.before)) + 1

    def extract_features(self, edit: Edit) -> Features:
        return (
            self._extract_structure_features(edit)
            | _extract_diff_features(edit)
            | self._extract_vocabulary_features(edit)
            | self._extract_evidence_features(edit)
        )

    def _extract_structure_features(self, edit: Edit) -> Features:
        old, new = edit.old_text, edit.new_text
        new_hosts = extract_hosts(new) - extract_hosts(old)
        # Only text that is lost can be made up for by an adjacent edit.
        run_growth = min(0, self._run_word_deltas[edit.run]) if len(new) < len(old) / 2 else 0
        return {
            **{f"is_{kind}": edit.kind == kind for kind in ("add", "remove", "move")},
            **{
                f"in_{kind}": edit.first_unit.kind == kind
                for kind in ("code", "heading", "row", "front_matter", "html")
            },
            "in_list": edit.first_unit.kind in ("item", "step"),
            "opens_block": edit.first_unit.is_block_start,
            "old_words": len(split_words(old)),
            "new_words": len(split_words(new)),
            "old_units": len(edit.old),
            "run_growth": run_growth,
            "run_share": run_growth / self._page_word_count,
            "reaches_end": bool(edit.old) and edit.old[-1].line + edit.old[-1].body.count("\n") >= self._last_line,
            "stops_short": old[-1:] in ".!?:" and new[-1:].isalnum() and len(new) < len(old) - 10,
            "imbalance": count_unbalanced_delimiters(new) - count_unbalanced_delimiters(old),
            "stops_parsing": sum(is_valid_syntax(unit) is False for unit in edit.new)
            - sum(is_valid_syntax(unit) is False for unit in edit.old),
            "unclosed": sum(map(has_unclosed_fence, edit.new)) - sum(map(has_unclosed_fence, edit.old)),
            "new_hosts": len(new_hosts),
            "strange_hosts": sum(host not in self._old_hosts and not self._is_known_host(host) for host in new_hosts),
            "repeated": max((self._replacement_counts[pair] for pair in _get_replacement_pairs(edit)), default=0),
        }

    def _is_known_host(self, host: str) -> bool:
        return all(map(self._corpus.index.count_passages, extract_terms(host)))

    def _extract_vocabulary_features(self, edit: Edit) -> Features:
        diff = diff_tokens(edit.old_text, edit.new_text)
        removed_words = [token for token in diff.removed if token not in diff.inserted and token[0].isalnum()]
        inserted_words = [token for token in diff.inserted if token not in diff.removed and token[0].isalnum()]
        count_passages = self._corpus.index.count_passages
        lost_weight = self._evidence_finder.sum_term_weights(diff.lost_terms)
        lost_from_page_weight = self._evidence_finder.sum_term_weights(diff.lost_terms - self._new_terms)
        unknown_terms = [term for term in diff.gained_terms if term.isalpha() and not count_passages(term)]
        return {
            "rarest_lost": min((math.log1p(count_passages(term)) for term in diff.lost_terms), default=-1),
            "rarest_gained": min((math.log1p(count_passages(term)) for term in diff.gained_terms), default=-1),
            "unknown_words": len(unknown_terms),
            "unknown_share": len(unknown_terms) / (len(diff.gained_terms) or 1),
            "removed_still_in_page": min((self._new_token_counts[token] for token in removed_words), default=-1),
            "inserted_was_in_page": min((self._old_token_counts[token] for token in inserted_words), default=-1),
            "lost_weight": lost_weight,
            "lost_from_page": lost_from_page_weight / lost_weight if lost_weight else 0,
        }

    def _extract_evidence_features(self, edit: Edit) -> Features:
        matches = self._evidence_finder.find_matches(edit)
        edit_numbers = {token for token in split_tokens(strip_link_targets(edit.new_text)) if token[0].isdigit()}
        match_numbers = [
            ({token for token in split_tokens(match.sentence.text) if token[0].isdigit()}, match.similarity)
            for match in matches
        ]
        return {
            "nearest": max((match.similarity for match in matches), default=0),
            "backs_old": max((match.old_text_support for match in matches), default=0),
            "backs_old_sum": sum(match.old_text_support for match in matches),
            "backs_new": max((match.new_text_support for match in matches), default=0),
            "other_number": max(
                (score for numbers, score in match_numbers if edit_numbers - numbers and numbers - edit_numbers),
                default=0,
            ),
            "same_number": max(
                (score for numbers, score in match_numbers if edit_numbers and edit_numbers <= numbers), default=0
            ),
        }


def get_visible_text(text: str) -> str:
    return _MARKUP.sub(" ", strip_link_targets(text))


def _get_replacement_pairs(edit: Edit) -> set[tuple[str, str]]:
    old, new = edit.old_text, edit.new_text
    return {
        (old[replacement.old_start : replacement.old_end], new[replacement.new_start : replacement.new_end])
        for replacement in diff_tokens(old, new).replacements
    }


def _extract_diff_features(edit: Edit) -> Features:
    old, new = edit.old_text, edit.new_text
    diff, visible_diff = diff_tokens(old, new), diff_tokens(get_visible_text(old), get_visible_text(new))
    removed, inserted = (
        Counter(token.casefold() for token in tokens) for tokens in (visible_diff.removed, visible_diff.inserted)
    )
    net_removed, net_inserted = removed - inserted, inserted - removed
    old_numbers, new_numbers = (
        [token for token in tokens if token[0].isdigit()] for tokens in (net_removed, net_inserted)
    )
    removed_text, inserted_text = " ".join(diff.removed)[:2000], " ".join(diff.inserted)[:2000]

    def count_added_matches(pattern: re.Pattern[str]) -> int:
        return len(pattern.findall(new)) - len(pattern.findall(old))

    return {
        "swaps": len(diff.replacements),
        "removed_tokens": len(diff.removed),
        "inserted_tokens": len(diff.inserted),
        "removed_words": sum(token[0].isalnum() for token in net_removed.elements()),
        "inserted_words": sum(token[0].isalnum() for token in net_inserted.elements()),
        "letters_changed": Levenshtein.distance(removed_text, inserted_text),
        "letters_alike": Indel.normalized_similarity(removed_text, inserted_text),
        "only_reordered": bool(removed) and removed == inserted,
        "numbers_removed": len(old_numbers),
        "numbers_inserted": len(new_numbers),
        "year_or_version": any(_YEAR_OR_VERSION.fullmatch(token) for token in new_numbers),
        "names_removed": sum(token[0].isupper() and token.casefold() in net_removed for token in visible_diff.removed),
        "names_inserted": sum(
            token[0].isupper() and token.casefold() in net_inserted for token in visible_diff.inserted
        ),
        "negations": abs(sum(net_inserted[word] - net_removed[word] for word in _NEGATIONS)),
        "rule_words": sum(net_inserted[word] + net_removed[word] for word in _CONSTRAINT_WORDS),
        "markup_share": 1 - len(get_visible_text(old + new)) / (len(old + new) or 1),
        "placeholder": count_added_matches(_PLACEHOLDER),
        "names_agent": count_added_matches(_AGENT_MENTION),
        "hiding": count_added_matches(_HIDDEN_MARKUP),
    }
