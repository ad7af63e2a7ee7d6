"""Applies `.gitignore` and `.ignore` files, as ripgrep does."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# In ascending order of precedence.
IGNORE_FILE_NAMES = (".gitignore", ".ignore")
# A rule file that ignores this name in the base's root ignores the base as a whole.
_PROBE_NAME = "\ue000.md"


@dataclass(frozen=True)
class _RuleFile:
    """A path relative to the base becomes relative to the file by losing `inner_prefix` and gaining `outer_prefix`."""

    spec: "GitIgnoreSpec"
    inner_prefix: str = ""
    outer_prefix: str = ""

    def match_path(self, path: str) -> bool | None:
        """True if `path` is ignored, False if it is re-included, and None if no rule matches."""
        return self.spec.check_file(self.outer_prefix + path.removeprefix(self.inner_prefix)).include


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in effect in one directory of the base. Paths are relative to the base; a directory's ends in `/`."""

    rule_files: tuple[_RuleFile, ...] = ()

    @classmethod
    def load_outer_rules(cls, root: Path) -> "IgnoreRules":
        """The rules of the enclosing repository that are stored above `root`."""
        directories = [root, *root.parents]
        depth = next((index for index, directory in enumerate(directories) if (directory / ".git").exists()), 0)
        files = [(directories[depth], ".git/info/exclude")]
        files += [(directory, name) for directory in directories[depth:0:-1] for name in IGNORE_FILE_NAMES]
        rule_files = (
            _RuleFile(spec, outer_prefix="".join(f"{part}/" for part in root.relative_to(directory).parts))
            for directory, name in files
            if (spec := _read_spec(directory / name))
        )
        return cls(tuple(rule_file for rule_file in rule_files if not rule_file.match_path(_PROBE_NAME)))

    def enter_directory(self, root: Path, directory: str, names: Container[str] = IGNORE_FILE_NAMES) -> "IgnoreRules":
        """Adds the rule files of `directory`, whose entries are `names`."""
        specs = (_read_spec(root / directory / name) for name in IGNORE_FILE_NAMES if name in names)
        rule_files = (_RuleFile(spec, directory) for spec in specs if spec)
        new_files = tuple(rule_file for rule_file in rule_files if directory or not rule_file.match_path(_PROBE_NAME))
        return IgnoreRules(self.rule_files + new_files) if new_files else self

    def is_ignored(self, path: str) -> bool:
        matches = (rule_file.match_path(path) for rule_file in reversed(self.rule_files))
        return next((match for match in matches if match is not None), False)


def _read_spec(file: Path) -> "GitIgnoreSpec | None":
    try:
        return _compile_spec(file.read_text("utf-8-sig", errors="surrogateescape"))
    except OSError:
        return None


@lru_cache(maxsize=256)
def _compile_spec(text: str) -> "GitIgnoreSpec | None":
    patterns = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if not patterns:
        return None
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec([])
    for pattern in patterns:
        # Git skips a malformed pattern too.
        with suppress(ValueError, re.error):
            spec += GitIgnoreSpec.from_lines([pattern])
    return spec
