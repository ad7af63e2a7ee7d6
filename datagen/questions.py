"""Generates routing questions with a known target page from the words of that page."""

from random import Random

from pipeline.markdown.sections import split_passages, strip_link_targets
from pipeline.markdown.words import extract_terms, split_words
from pipeline.retrieval.corpus import InMemoryCorpus

CATEGORIES = ("topic", "detail", "unanswerable")
_TEMPLATES = ("{}", "{}?", "What do we have on {}?", "Where can I read about {}?", "Explain {}", "Que sait-on de {} ?")


def generate_question(corpus: InMemoryCorpus, path: str, category: str, rng: Random) -> str | None:
    """A `topic` question uses a passage's headings. The other categories use a few high-IDF words of a passage."""
    page = corpus.pages[path]
    if not (passages := split_passages(page)):
        return None
    passage = rng.choice(passages)
    if category == "topic":
        subject = " ".join(split_words(" ".join(passage.headings[-2:]))).lower()
    else:
        words = list(dict.fromkeys(split_words(strip_link_targets(page[passage.start : passage.end]))))
        ranked_words = sorted(words, key=lambda word: -max(map(corpus.compute_idf, extract_terms(word)), default=0))
        rare_words = set(ranked_words[:10])
        subject = " ".join(word for word in words if word in rare_words and rng.random() < 0.45)
    return rng.choice(_TEMPLATES).format(subject) if len(subject) > 8 else None
