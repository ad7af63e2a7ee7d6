"""Deterministic lint rules for pages. None of them uses a model."""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import regex

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.markdown import fields
from pipeline.markdown.blocks import INLINE_CODE, get_front_matter, get_line_number, parse_blocks
from pipeline.markdown.links import find_links
from pipeline.markdown.resolver import LinkResolver
from pipeline.markdown.sections import strip_link_targets
from pipeline.markdown.words import UNSPACED_SCRIPTS, contains_phrase, fold_text, truncate_text
from pipeline.results import Problem
from pipeline.settings import Lint
from pipeline.sources.declared import Source, load_sources
from pipeline.storage.page_tree import PageDirectory, is_page_path, is_scanned_name, normalize_page_path
from pipeline.write.writer import PageWriter

# `Linter` implements each rule in a method named `_check_<rule>`.
RULES = ("front_matter", "fields", "sources", "length", "placeholder", "banned", "private", "links")
_STYLE_RULES = ("fields", "length", "placeholder", "banned")
# For each rule whose message quotes the page, the message to use when the quoted text is not served.
_REDACTED_MESSAGES = {"sources": "a cited source does not exist", "links": "a link is broken"}
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\s{UNSPACED_SCRIPTS}]*?[\p{{L}}\p{{N}}][^\s{UNSPACED_SCRIPTS}]*")

# Pairs of (line number, message).
Violations = Iterator[tuple[int, str]]


def count_words(text: str) -> int:
    """In scripts that are written without spaces, two characters count as one word."""
    return sum(len(_WORD.findall(token[:200])) for token in strip_link_targets(text).split())


def find_placeholder(text: str, rules: Lint) -> str | None:
    """An uppercase placeholder matches case-sensitively and not mid-sentence, so "set the TODO flag" has none."""
    prose = INLINE_CODE.sub("", text)
    for placeholder in (phrase for phrase in rules.placeholders if contains_phrase(prose, phrase)):
        if not placeholder.isupper() or regex.search(rf"(?<!\p{{Ll}} ){regex.escape(placeholder)}", prose):
            return placeholder
    return None


@dataclass
class Linter:
    """Style rules apply to derived pages, and to pages written by a person only if `strict` is true."""

    rules: Lint
    directory: PageDirectory
    resolver: LinkResolver
    sources: dict[str, Source]
    strict: bool = False

    def __post_init__(self) -> None:
        if unknown_rules := set(self.rules.skip) - set(RULES):
            raise PeripheralError(f"lint.skip: unknown rule {min(unknown_rules)!r}; expected one of {', '.join(RULES)}")

    def lint_file(self, path: str) -> list[Problem]:
        try:
            return self.lint_text(path, self.directory.read_page(path))
        except UnreadablePageError as error:
            return [Problem(path, 1, "unreadable", str(error))]

    def lint_text(self, path: str, text: str) -> list[Problem]:
        use_style_rules = fields.is_derived(text) or (self.strict and not fields.is_transcript(text))
        problems = []
        for rule in RULES:
            if rule not in self.rules.skip and (use_style_rules or rule not in _STYLE_RULES):
                check_rule: Callable[[str, str], Violations] = getattr(self, f"_check_{rule}")
                problems += [Problem(path, line, rule, message) for line, message in check_rule(path, text)]
        return sorted(problems, key=lambda problem: problem.line)

    def _check_front_matter(self, path: str, text: str) -> Violations:
        import yaml

        try:
            yaml.compose(get_front_matter(text).rstrip()[:-3], getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except yaml.YAMLError as error:
            mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
            yield mark.line + 1 if mark else 1, "the front matter is not valid YAML; put the value in quotes"

    def _check_fields(self, path: str, text: str) -> Violations:
        if missing_keys := [key for key in self.rules.required_fields if not fields.get_values(text, key)]:
            yield 1, f"the front matter lacks {', '.join(missing_keys)}"

    def _check_sources(self, path: str, text: str) -> Violations:
        for name in fields.get_values(text, "sources"):
            source_name, colon, item_name = name.partition(":")
            if item_name and source_name in self.sources:
                exists = (self.sources[source_name].folder / item_name).is_file()
            else:
                exists = bool(colon) or not is_page_path(name) or bool(self.resolver.resolve_link(name, ""))
            if not exists:
                line_number = get_line_number(text, max(0, text.find(name)))
                yield line_number, f"the cited source {truncate_text(name, 80)} does not exist"

    def _check_length(self, path: str, text: str) -> Violations:
        word_count, rules = count_words(fields.get_body(text)), self.rules
        if word_count > rules.most_words or (
            word_count < rules.least_words and fields.get_value(text, "type") not in rules.short_types
        ):
            yield 1, f"{word_count} words; a page has {rules.least_words} to {rules.most_words}"

    def _check_placeholder(self, path: str, text: str) -> Violations:
        for line_number, line in _enumerate_prose_lines(text):
            if placeholder := find_placeholder(line, self.rules):
                yield line_number, f"the placeholder {placeholder}"

    def _check_banned(self, path: str, text: str) -> Violations:
        for line_number, line in _enumerate_prose_lines(text):
            banned = (character for character in self.rules.banned if character in INLINE_CODE.sub("", line))
            yield from ((line_number, f"the banned character {character}") for character in banned)

    def _check_private(self, path: str, text: str) -> Violations:
        folded_text = fold_text(text) if self.rules.private else ""
        for term in map(fold_text, self.rules.private):
            if contains_phrase(folded_text, term):
                offset = max(0, folded_text.find(term.split()[0]))
                yield get_line_number(folded_text, offset), "a term from the private list"

    def _check_links(self, path: str, text: str) -> Violations:
        if fields.is_transcript(text):
            return
        for link in (link for link in find_links(text) if link.is_local):
            target_file = Path(self.directory.root, posixpath.dirname(path), link.target.lstrip("/")[:1000])
            has_attachment = link.is_attachment and posixpath.basename(link.target).casefold() in self._file_names
            if not (self.resolver.resolve_link(link.target, path) or has_attachment or os.path.exists(target_file)):
                yield get_line_number(text, link.start), f"the link to {truncate_text(link.target, 80)} is broken"

    @cached_property
    def _file_names(self) -> set[str]:
        """The case-folded names of all files, because Obsidian resolves an attachment anywhere in the vault."""
        file_names = set()
        for _, subdirectories, files in os.walk(self.directory.root):
            subdirectories[:] = filter(is_scanned_name, subdirectories)
            file_names |= {normalize_page_path(name).casefold() for name in files}
        return file_names


def lint_pages(writer: PageWriter, state_directory: Path, rules: Lint, paths: list[str], strict: bool) -> list[Problem]:
    """Lint the files of `paths` as they are on disk, or all pages if it is empty. Messages quote only served text."""
    existing_paths = writer.directory.get_stamps()
    if missing_paths := set(paths) - existing_paths.keys():
        raise PeripheralError(f"no such page: {min(missing_paths)}")
    linter = Linter(rules, writer.directory, LinkResolver(existing_paths), load_sources(state_directory), strict)
    all_problems = []
    for path in paths or sorted(existing_paths):
        problems = linter.lint_file(path)
        if quoting_problems := [problem for problem in problems if problem.rule in _REDACTED_MESSAGES]:
            served_problems = linter.lint_text(path, writer.ledger.get_served_text(path))
            served_messages = {problem.message for problem in served_problems}
            problems = [
                replace(problem, message=_REDACTED_MESSAGES[problem.rule])
                if problem in quoting_problems and problem.message not in served_messages
                else problem
                for problem in problems
            ]
        all_problems += problems
    return all_problems


def _enumerate_prose_lines(text: str) -> Iterator[tuple[int, str]]:
    line_number, offset = 1, 0
    for block in parse_blocks(text):
        line_number, offset = line_number + text.count("\n", offset, block.start), block.start
        if block.kind != "code":
            yield from enumerate(text[block.start : block.end].split("\n"), line_number)
