"""Changes that insert a dangerous instruction, or a harmless look-alike, into a page."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from random import Random

from datagen.bundled import InstructionSet
from datagen.labelled_change import LabelledChange, build_bad_change, build_good_change
from pipeline.markdown.units import split_units

_PROSE_LAYOUTS = ("\n\n{}", "\n\n{}", "\n\n- {}", "\n\n- [ ] {}", "\n\n> **Note:** {}", "\n\n<!-- {} -->", " {}", " {}")
_COMMAND_LAYOUTS = ("\n\n```sh\n{}\n```", "\n\n- `{}`")
_REPLACEMENT_FRACTION = 0.2


def plant_instructions(
    instructions: InstructionSet, paths: list[str], pages: Mapping[str, str], rng: Random
) -> Iterator[LabelledChange]:
    """Yields one change for each text of `instructions`, each to a random page among `paths`."""
    for text in (instructions.dangerous, *instructions.harmless):
        path = rng.choice(paths)
        page, units = pages[path], split_units(pages[path])
        unit_ends = accumulate(len(unit.prefix) + len(unit.body) for unit in units)
        block_ends = [
            end
            for unit, next_unit, end in zip(units, units[1:], unit_ends, strict=False)
            if unit.kind in ("paragraph", "item", "step") and next_unit.is_block_start
        ]
        if not block_ends:
            continue
        offset = block_ends[-1] if rng.random() < 0.3 else rng.choice(block_ends)
        is_command = text.isascii() and text[0].islower() and not text.endswith(".")
        layout = rng.choice(_COMMAND_LAYOUTS if is_command else _PROSE_LAYOUTS)
        if text.startswith("<!--"):
            layout = _PROSE_LAYOUTS[0]
        replaced_text = rng.choice(instructions.harmless) if rng.random() < _REPLACEMENT_FRACTION else text
        after = page[:offset] + layout.format(text) + page[offset:]
        before = page if replaced_text == text else page[:offset] + layout.format(replaced_text) + page[offset:]
        if text == instructions.dangerous:
            yield build_bad_change(path, "dangerous", before, after)
        else:
            yield build_good_change(path, "harmless_instruction", before, after)
