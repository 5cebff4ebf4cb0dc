"""A trie of pieces by their bytes, in one hash table."""

from collections.abc import Mapping

import numpy as np

from ...kernels import Array, inlined, kernel, signed, u
from ...storage.arrays import text_buffers
from ..batches import as_texts

ID_BITS = 24  # more than loading allows
ROOT = 1 << 30  # the trie's nodes are its slots, and this is none of them


def trie_of(pieces: Mapping[str, int], prefix: str = "") -> tuple[Array, int]:
    """The trie, and the node that `prefix` leads to."""
    data, offsets = text_buffers(as_texts([*pieces, prefix]))
    ids = np.array([*pieces.values(), -1], np.int64)
    trie = np.zeros(2 << len(ids).bit_length(), np.int64)
    while (node := _fill(trie, data, offsets, ids)) < 0:
        trie = np.zeros(2 * len(trie), np.int64)
    return trie, node


@inlined
def find_edge(trie: Array, node: int, byte: int) -> int:
    """Where the edge is, or else belongs. A slot holds its edge above the id that ends there, plus 1."""
    edge = (node << 8 | byte) + 1
    slot = signed(u(edge) * u(0x9E3779B97F4A7C15) >> u(34)) & len(trie) - 1
    while trie[u(slot)] >> ID_BITS != edge and trie[u(slot)]:
        slot = slot + 1 & len(trie) - 1
    return slot


@inlined
def id_at(trie: Array, node: int) -> int:
    return (trie[u(node)] & (1 << ID_BITS) - 1) - 1


@kernel
def _fill(trie: Array, data: Array, offsets: Array, ids: Array) -> int:
    """The node of the last text, or -1 if the trie gets over half full. An id of -1 only makes nodes."""
    used, node = 0, signed(ROOT)
    for row in range(len(ids)):
        node = signed(ROOT)
        for at in range(offsets[row], offsets[row + 1]):
            byte = signed(data[at])
            parent, node = node, find_edge(trie, node, byte)
            if not trie[node]:
                trie[node] = (parent << 8 | byte) + 1 << ID_BITS
                used += 1
                if 2 * used > len(trie):
                    return -1
        if node != ROOT and ids[row] >= 0:
            trie[node] += ids[row] - id_at(trie, node)
    return node


@inlined
def longest_piece(trie: Array, node: int, data: Array, start: int, end: int) -> tuple[int, int]:
    """The id and the end of the longest piece from `node` on that `data[start:end]` starts with, or -1."""
    id, stop = signed(-1), start
    for at in range(start, end):
        node = find_edge(trie, node, signed(data[u(at)]))
        if not trie[u(node)]:
            break
        if id_at(trie, node) >= 0:
            id, stop = id_at(trie, node), at + 1
    return id, stop
