"""Splits text in any script into words and search terms."""

import threading
import unicodedata
from functools import lru_cache

import regex
import Stemmer

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(rf"(?V1)[{UNSPACED_SCRIPTS}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]+")
_UNSPACED_START = regex.compile(rf"[{UNSPACED_SCRIPTS}]")
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]"
# (lookaround direction, character index) for the start and the end of a phrase.
_PHRASE_BOUNDARIES = ("<", 0), ("", -1)
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_STEMMER = Stemmer.Stemmer("english")
_STEMMER_LOCK = threading.Lock()
# Truncating stems approximates stemming in other languages, and requires no language detection.
_MAX_STEM_LENGTH = 7


def split_words(text: str) -> list[str]:
    """The words of `text`, not normalized. In a script without spaces, a contiguous sequence is one word."""
    words: list[str] = _WORD.findall(text)
    return words


def extract_terms(text: str) -> list[str]:
    """The search terms: stems without case or accents, and unigrams and bigrams for scripts without spaces."""
    return [term for word in split_words(text) for term in _extract_word_terms(word)]


def fold_text(text: str) -> str:
    """Case-folds `text` and removes its accents."""
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold())))


@lru_cache(maxsize=200_000)
def _extract_word_terms(word: str) -> tuple[str, ...]:
    folded_word = fold_text(word)
    if _UNSPACED_START.match(folded_word):
        return (*folded_word, *(folded_word[index : index + 2] for index in range(len(folded_word) - 1)))
    if not folded_word.isalpha():
        return tuple(split_words(folded_word))
    with _STEMMER_LOCK:
        return (_STEMMER.stemWord(folded_word)[:_MAX_STEM_LENGTH],)


def contains_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` occurs in `text` as whole words. Only case and whitespace may differ."""
    text, phrase = (" ".join(unicodedata.normalize("NFC", string).lower().split()) for string in (text, phrase))
    if not phrase or phrase not in text:
        return False
    lookbehind, lookahead = (
        f"(?{direction}!{_LETTER})" if regex.match(f"(?V1){_LETTER}", phrase[index]) else ""
        for direction, index in _PHRASE_BOUNDARIES
    )
    return bool(regex.search(rf"(?V1){lookbehind}{regex.escape(phrase)}{lookahead}(?![+#](?!\w))", text))


def count_tokens(text: str) -> int:
    """Estimates the token count without a tokenizer, at four UTF-8 bytes per token."""
    return -(-len(text.encode()) // 4)


def truncate_text(text: str, max_length: int) -> str:
    """`text` as a single line of at most `max_length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else line[: max_length - 1] + "…"
