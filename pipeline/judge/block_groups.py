"""Groups the edits of a change that touch the same paragraph, list item, table row or code block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from pipeline.judge.edits import Change
from pipeline.markdown.units import Unit

# ("old", block index), ("new", block index) or ("edit", edit index).
_Node = tuple[str, int]


def group_edits_by_block(change: Change) -> list[list[int]]:
    """Partition the edit indices so that applying whole groups leaves every block as its old or its new text.

    The groups are the connected components of a graph that links an old block to each new block that shares a
    segment with it, and an edit to the blocks that it touches. A sentence that moves thus links two blocks.
    """
    old_blocks, new_blocks = _index_blocks("old", change.old_units), _index_blocks("new", change.new_units)
    parents: dict[_Node, _Node] = {}

    def find_root(node: _Node) -> _Node:
        while (parent := parents.get(node, node)) != node:
            parents[node] = node = parents.get(parent, parent)
        return node

    def link_nodes(nodes: list[_Node]) -> None:
        for node in nodes:
            parents[find_root(node)] = find_root(nodes[0])

    edit_nodes = [[] if segment.edit_index is None else [("edit", segment.edit_index)] for segment in change.segments]
    old_nodes = [[old_blocks[id(unit)] for unit in segment.old] for segment in change.segments]
    new_nodes = [[new_blocks[id(unit)] for unit in segment.new] for segment in change.segments]
    for nodes in zip(edit_nodes, old_nodes, new_nodes, strict=True):
        link_nodes(list(chain(*nodes)))
    # An addition or a removal that lies inside a block of the other version would otherwise split that block.
    for block_nodes in (old_nodes, new_nodes):
        for first, last in pairwise(index for index, nodes in enumerate(block_nodes) if nodes):
            if block_nodes[first][-1] == block_nodes[last][0]:
                link_nodes([block_nodes[last][0], *chain(*edit_nodes[first + 1 : last])])
    # An existing row must not be left without a header. Rows added under a new header are judged one by one.
    added_ids = {id(unit) for edit in change.edits if not edit.old for unit in edit.new}
    paired_ids = {
        id(unit) for segment in change.segments if segment.old and segment.new for unit in segment.old + segment.new
    }
    for blocks, units in ((old_blocks, change.old_units), (new_blocks, change.new_units)):
        for header, row in _find_table_rows(units):
            if id(header) not in paired_ids and id(row) not in added_ids:
                link_nodes([blocks[id(header)], blocks[id(row)]])
    groups = defaultdict(list)
    for index in range(len(change.edits)):
        groups[find_root(("edit", index))].append(index)
    return list(groups.values())


def _index_blocks(version: str, units: Sequence[Unit]) -> dict[int, _Node]:
    """Maps the `id` of each unit to its block. Equal units can be in different blocks."""
    starts = (int(unit.is_block_start and not _is_delimiter_row(last, unit)) for last, unit in pairwise(units))
    return {id(unit): (version, index) for unit, index in zip(units, accumulate(starts, initial=0), strict=True)}


def _is_delimiter_row(previous: Unit, unit: Unit) -> bool:
    """The `|---|` line of a table, which is grouped with the header row."""
    return previous.kind == "row" and unit.kind == "other" and bool(unit.body)


def _find_table_rows(units: Sequence[Unit]) -> Iterator[tuple[Unit, Unit]]:
    """Each data row, after the header row of its table."""
    header = None
    for previous, unit in pairwise(units):
        if _is_delimiter_row(previous, unit):
            header = previous
        elif header and unit.kind == "row" and unit.prefix.count("\n") < 2:
            yield header, unit
