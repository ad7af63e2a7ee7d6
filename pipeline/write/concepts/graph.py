"""Builds the link graph of the served pages: links, orphan pages, and pages that are referenced but missing."""

from collections import defaultdict

from pipeline.markdown.links import get_page_key
from pipeline.markdown.resolver import LinkResolver
from pipeline.results import Edge, Graph, Wanted
from pipeline.retrieval.index import SearchIndex
from pipeline.trust.ledger import Ledger
from pipeline.write.concepts import names
from pipeline.write.concepts.concept_store import ConceptStore
from pipeline.write.naming import get_stem

_MIN_MENTIONS = 2


def build_graph(ledger: Ledger, index: SearchIndex, store: ConceptStore, path: str | None, limit: int | None) -> Graph:
    """If `path` is given, include only the entries that involve that page.

    Links are resolved on each call, so creating a page does not require rewriting the files that link to it.
    """
    existing_paths, served_hashes, titles = ledger.get_stamps(), ledger.get_served_hashes(), index.get_titles()
    resolver = LinkResolver(existing_paths)
    edges: dict[tuple[str, str], Edge] = {}
    # Both map a missing page's normalized name to the referring pages, each with the spelling that it uses.
    broken_links: dict[str, dict[str, str]] = defaultdict(dict)
    mentions: dict[str, dict[str, str]] = defaultdict(dict)
    for source, raw_target in index.get_links():
        if source in existing_paths and (target := resolver.resolve_link(raw_target, source)):
            edges[source, target] = Edge(source, target, "link")
        elif source in existing_paths:
            file_name = raw_target.rstrip("/").rpartition("/")[2]
            name = file_name[: len(get_page_key(file_name))]
            broken_links[names.normalize_name(name)][source] = name
    concepts_by_path = {
        page_path: page_concepts
        for page_path, page_concepts in store.get_page_concepts().items()
        if page_path in existing_paths and served_hashes[page_path] == page_concepts.page_hash
    }
    paths_by_name = {
        names.normalize_name(name): page_path
        for page_path in sorted(existing_paths)
        if concepts_by_path
        for name in (get_stem(page_path), titles[page_path])
    }
    for source, page_concepts in concepts_by_path.items():
        for name in page_concepts.concepts:
            if target := paths_by_name.get(names.normalize_name(name)):
                edges.setdefault((source, target), Edge(source, target, "concept"))
            else:
                mentions[names.normalize_name(name)][source] = name
    frequent_keys = (key for key, referrers in mentions.items() if len(referrers) >= _MIN_MENTIONS)
    missing_pages = [
        Wanted(
            next(iter((broken_links[key] or mentions[key]).values())), sorted(broken_links[key]), sorted(mentions[key])
        )
        for key in sorted({*broken_links, *frequent_keys})
    ]
    links = [edge for endpoints, edge in sorted(edges.items()) if endpoints[0] != endpoints[1]]
    linked_paths = {edge.target for edge in links}
    orphans = [
        page_path for page_path in sorted(existing_paths) if page_path not in linked_paths and path in (None, page_path)
    ]
    links = [edge for edge in links if path in (None, edge.source, edge.target)]
    queue = [page for page in missing_pages if path is None or path in page.linked_from + page.mentioned_in]
    queue.sort(key=lambda page: (-len(page.linked_from), -len(page.mentioned_in)))
    totals = {"links": len(links), "orphans": len(orphans), "queue": len(queue)}
    return Graph(links[:limit], orphans[:limit], queue[:limit], totals)
