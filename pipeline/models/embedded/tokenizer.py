"""The tokenizers of the two base models, behind one interface. They add no special tokens."""

import re
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

from rapidfuzz.distance import Levenshtein

from pipeline.models.embedded.preload import load_embedder_tokenizer
from pipeline.models.embedded.registry import EMBEDDER, build_unreadable_model_error

_UNCOLLAPSED_CHARACTER = re.compile(r"\S|\s(?=\S)")


class DebertaTokenizer:
    """A `tokenizer.json` file. Text that spells a special token is encoded as ordinary text.

    It supports both major versions of `tokenizers`: the base install gets 1.x, and transformers requires 0.x.
    """

    start_token_id, separator_token_id = 1, 2

    def __init__(self, path: str) -> None:
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(path)
        if tokenizers.__version__.startswith("0."):
            tokenizer.encode_special_tokens = True
            self._encode = partial(tokenizer.encode, add_special_tokens=False)
        else:
            tokenizer = tokenizer.compile()
            self._encode = partial(tokenizer.encode, add_special_tokens=False, encode_special_tokens=True)
        self._id_to_token = tokenizer.id_to_token

    def encode(self, text: str) -> list[int]:
        token_ids: list[int] = self._encode(text).ids
        return token_ids

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The token IDs, and the character span of each token in `text`.

        tokenizers 1.x reports no offsets, so the tokens, which spell the normalized text, are aligned with `text`.
        """
        token_ids = self.encode(text)
        tokens = [self._id_to_token(token_id).replace("▁", " ").replace("[UNK]", "\ufffd") for token_id in token_ids]
        # The normalizer strips the text and keeps the last character of each whitespace run; then a space is prepended.
        start = len(text) - len(text.lstrip())
        kept_indices = [match.start() for match in _UNCOLLAPSED_CHARACTER.finditer(text, start)]
        source, source_positions = " " + "".join(text[index] for index in kept_indices), [start, *kept_indices]
        positions = [
            source_positions[max(0, min(block.dest_start + step, block.dest_end - 1))]
            for block in Levenshtein.opcodes("".join(tokens), source)
            for step in range(block.src_end - block.src_start)
        ]
        boundaries = accumulate(map(len, tokens), initial=0)
        return token_ids, [(positions[first], positions[stop - 1] + 1) for first, stop in pairwise(boundaries)]


class XlmRobertaTokenizer:
    """The embedder's SentencePiece model. A token ID is the piece ID plus one, except for the unknown piece."""

    start_token_id, separator_token_id, _UNKNOWN_TOKEN_ID = 0, 2, 3

    def __init__(self) -> None:
        EMBEDDER.ensure_converted()
        try:
            self._processor = load_embedder_tokenizer().result()
        except (OSError, RuntimeError):
            load_embedder_tokenizer.cache_clear()
            raise build_unreadable_model_error(EMBEDDER.directory) from None

    def encode(self, text: str) -> list[int]:
        return self._convert_piece_ids(self._processor.encode(text.encode(errors="replace")))

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The token IDs, and the character span of each token in `text`."""
        encoding = self._processor.encode(text, return_type="offset_mapping")
        return self._convert_piece_ids(encoding["ids"]), encoding["offsets"]

    def score_word(self, word: str) -> tuple[float, int]:
        piece_ids = self._processor.encode(word)
        return sum(map(self._processor.get_score, piece_ids)), len(piece_ids)

    def _convert_piece_ids(self, piece_ids: list[int]) -> list[int]:
        return [piece_id + 1 if piece_id else self._UNKNOWN_TOKEN_ID for piece_id in piece_ids]


OffsetTokenizer = DebertaTokenizer | XlmRobertaTokenizer


@cache
def load_tokenizer(path: str) -> OffsetTokenizer:
    return XlmRobertaTokenizer() if path.endswith(EMBEDDER.tokenizer_file_name) else DebertaTokenizer(path)
