"""Peripheral: a trust layer between agents and their Markdown."""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.errors import PeripheralError

if TYPE_CHECKING:
    from pipeline.api.knowledge_base import KnowledgeBase
    from pipeline.api.standalone import check, init

__all__ = ["KnowledgeBase", "PeripheralError", "check", "init"]

_LAZY_EXPORTS = {"KnowledgeBase": "knowledge_base", "check": "standalone", "init": "standalone"}


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that importing any module of the package does not import all of them."""
    if name not in _LAZY_EXPORTS:
        raise AttributeError(name)
    return getattr(import_module(f"pipeline.api.{_LAZY_EXPORTS[name]}"), name)
