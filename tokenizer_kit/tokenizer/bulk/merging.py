"""Applies BPE to segments, over characters or bytes. `model` is a `bpe.Tables`.

Short segments are merged side by side, each in a lane. Any other goes through a tournament of its pairs.
"""

from typing import Any

from ...compiling import inlined, kernel
from ...intrinsics import CHUNK, copy_chunk, leading_zeros, lowest64, prefetch, trailing_zeros
from ...kernels import character, find_segment, home_slot, segment_key, signed, u, unit
from ...storage.arrays import Array
from .cache import ID_BITS
from .trie import ROOT, longest_piece

NO_PAIR = (1 << 63) - 1
LANE = 64  # places for the symbols of a segment, as many as `lowest64` compares
LANES = 64  # that are merged together: more would not stay in the processor's cache
LEAVES = 16  # at least, in a tournament: one depth for most segments spares mispredicted branches
SYMBOL, PREVIOUS, NEXT, ORIGIN, PLACE = range(5)  # columns of a segment's tokens
ALIVE, ACTIVE, BEST, OWNER, ASKED = range(5)  # what is kept of each lane; the last takes four numbers


@inlined
def _slots(table: Array, key: int) -> tuple[int, int]:
    """A key is in one of two slots (cuckoo hashing), so that a look-up has no branch to mispredict."""
    mask = u(len(table) - 1)
    return u(key) * u(0x2545F4914F6CDD1D) >> u(38) & mask, u(key) * u(0x1E3779B97F4A7C15) >> u(38) & mask


@kernel
def fill_pairs(table: Array, rows: Array) -> bool:
    """Enter each (left, right, value). False if the table is too crowded."""
    for row in range(len(rows)):
        entry = (rows[row, 0] << 21 | rows[row, 1]) + 1 << ID_BITS | rows[row, 2]
        slot = _slots(table, entry >> ID_BITS)[0]
        for _ in range(200):
            entry, table[slot] = table[slot], entry
            if entry == 0:
                break
            first, second = _slots(table, entry >> ID_BITS)
            slot = second if slot == first else first
        if entry:
            return False
    return True


@kernel
def fill_wholes(table: Array, spellings: Array, offsets: Array, ids: Array) -> None:
    """Enter each piece as a segment, with its id."""
    for piece in range(len(ids)):
        start = offsets[piece]
        low, high = segment_key(spellings, start, offsets[piece + 1] - start)
        row = find_segment(table, spellings, spellings, start, low, high, home_slot(table, low, high))
        table[row, 0], table[row, 1], table[row, 2], table[row, 3] = low, high, start, ids[piece]


@inlined
def _key(left: int, right: int) -> int:
    """A negative symbol makes a key that no entry has."""
    return (left << 21 | right) + 1 | (left | right) >> 63


@inlined
def _look_up(table: Array, left: int, right: int) -> int:
    return _value(table, _key(left, right))


@inlined
def _value(table: Array, key: int) -> int:
    """Or -1. The choices are made by arithmetic, since the compiler turns conditionals into branches."""
    first, second = _slots(table, key)
    value = signed(min(u(table[first] ^ key << ID_BITS), u(table[second] ^ key << ID_BITS)))
    return value | -signed(u(value) >> u(ID_BITS)) >> 63


@inlined
def _result(results: Array, tied: Array, rank: int, left: int, right: int) -> int:
    merged = signed(results[u(rank)])
    return merged if merged >= 0 else _look_up(tied, left, right)


@inlined
def whole(data: Array, start: int, low: int, high: int, wholes: Array, spellings: Array) -> int:
    """The id of the segment with this key if it is taken whole, or -1."""
    slot = home_slot(wholes, low, high)
    row = u(find_segment(wholes, spellings, data, start, low, high, slot))
    return wholes[row, 3] if wholes[row, 1] else -1


@inlined
def fill_lane(data: Array, at: int, end: int, model: Any, lanes: Array, lane: int) -> int:
    """A lane holds the priorities of its pairs, then its symbols between two -1.

    Returns a bit for each of those, or 0 for a segment that is too long or holds more than pieces.
    """
    lane *= 2 * LANE
    for place in range(0, LANE, CHUNK):
        copy_chunk(lanes, len(lanes) - CHUNK, lanes, lane + place)
    count, earlier = signed(0), signed(256)
    if model.byte_level:
        if end - at > LANE - 4:
            return 0
        for place in range(at, end):
            byte = signed(data[u(place)])
            symbol = model.symbols[u(byte)]
            if symbol >= 0:
                lanes[u(lane + count)] = model.byte_pairs[u(earlier << 8 | byte)] | count
                count += 1
                lanes[u(lane + LANE + count)], earlier = symbol, byte
    else:
        earlier = signed(-1)
        while at < end:
            code, size = character(data, at)
            symbol = signed(model.symbols[u(code)])
            if u(symbol) >= u(model.pieces) or count == LANE - 4:
                return 0
            if len(model.trie) > 1 and longest_piece(model.trie, ROOT, data, at, end)[0] >= 0:
                return 0
            lanes[u(lane + count)] = _look_up(model.merges, earlier, symbol) * LANE | count
            count += 1
            lanes[u(lane + LANE + count)] = earlier = symbol
            at += size
    lanes[u(lane + LANE + count + 1)] = -1
    return (4 << count) - 1


@inlined
def merge_lanes(merges: Array, results: Array, tied: Array, lanes: Array, kept: Array, active: int) -> None:
    """Each round makes one merge in each lane, so that the processor waits for their look-ups together."""
    for number in range(active):
        kept[ACTIVE * LANES + number] = number
    while active:
        before_round, active = active, 0
        for item in range(before_round):
            number = kept[u(ACTIVE * LANES + item)]
            best = lowest64(lanes, 2 * LANE * number)
            prefetch(results, best // LANE * 4)
            kept[u(ACTIVE * LANES + active)], kept[u(BEST * LANES + active)] = number, best
            active += best >= 0
        for item in range(active):
            number, best = kept[u(ACTIVE * LANES + item)], kept[u(BEST * LANES + item)]
            lane, alive, left = 2 * LANE * number, kept[u(ALIVE * LANES + number)], best & LANE - 1
            later = alive & -2 << left
            right, after = trailing_zeros(later), trailing_zeros(later & later - 1)
            before = 63 - leading_zeros(alive & (1 << left) - 1)
            symbols = lane + LANE
            halves = signed(lanes[u(symbols + left)]), signed(lanes[u(symbols + right)])
            merged = _result(results, tied, best // LANE, halves[0], halves[1])
            lanes[u(lane + right)], lanes[u(symbols + left)] = -1, merged
            kept[u(ALIVE * LANES + number)] = alive ^ 1 << right
            _ask(merges, kept, 2 * item, lane + before, signed(lanes[u(symbols + before)]), merged)
            _ask(merges, kept, 2 * item + 1, lane + left, merged, signed(lanes[u(symbols + after)]))
        for item in range(2 * active):
            place, key = kept[u(ASKED * LANES + 2 * item)], kept[u(ASKED * LANES + 2 * item + 1)]
            lanes[u(place)] = _value(merges, key) * LANE | place & LANE - 1


@inlined
def _ask(merges: Array, kept: Array, item: int, place: int, left: int, right: int) -> None:
    key = _key(left, right)
    first, second = _slots(merges, key)
    prefetch(merges, 8 * signed(first))
    prefetch(merges, 8 * signed(second))
    kept[u(ASKED * LANES + 2 * item)], kept[u(ASKED * LANES + 2 * item + 1)] = place, key


@inlined
def read_lane(lanes: Array, kept: Array, number: int, out: Array) -> int:
    """Write a merged lane's ids to `out`, and return their number."""
    alive, size = kept[u(ALIVE * LANES + number)] - 1, signed(0)
    while alive & alive - 1:
        out[u(size)] = lanes[u(2 * LANE * number + LANE + trailing_zeros(alive))]
        alive &= alive - 1
        size += 1
    return size


@inlined
def _first_tokens(data: Array, start: int, end: int, model: Any, tokens: Array) -> int:
    """A token per byte, character or user symbol. ORIGIN holds the code point, or -1 less the symbol's id.

    As in tokenizers, a byte that is no piece is dropped, and its neighbours meet.
    """
    count, at = 0, start
    while at < end:
        code, size = unit(data, at, model.symbols)
        row, symbol = u(count), model.symbols[u(code)]
        tokens[row, SYMBOL], tokens[row, ORIGIN], tokens[row, PLACE] = symbol, code, at
        tokens[row, PREVIOUS], tokens[row, NEXT] = count - 1, count + 1
        if len(model.trie) > 1:
            found, stop = longest_piece(model.trie, ROOT, data, at, end)
            if found >= 0:
                tokens[row, SYMBOL], tokens[row, ORIGIN] = -1, -1 - found
                size = stop - at
        count += symbol >= 0 or not model.byte_level
        at += size
    tokens[u(count), SYMBOL] = -1
    return count


@inlined
def _priority(merges: Array, left: int, right: int, place: int) -> int:
    """Lower merges sooner: by rank, then leftmost."""
    rank = _look_up(merges, left, right)
    return (rank << 32 | place | rank >> 63) & NO_PAIR


@inlined
def _update(tree: Array, node: int, value: int) -> int:
    """Set a leaf, and return the lowest of all."""
    while node > 1:
        tree[u(node)] = value
        value = min(value, tree[u(node ^ 1)])
        node >>= 1
    return value


@kernel
def merge(
    data: Array, start: int, end: int, model: Any, tokens: Array, tree: Array, out: Array, at: int
) -> int:
    """Write one segment's ids to `out[at:]`, and return where they end.

    Afterwards `tree` says for each id where in `data` its token starts.
    """
    count, leaves = _first_tokens(data, start, end, model, tokens), signed(LEAVES)
    while leaves < count:
        leaves *= 2
    for left in range(leaves):
        tree[u(leaves + left)] = NO_PAIR
    for left in range(count):
        first, second = signed(tokens[u(left), SYMBOL]), signed(tokens[u(left + 1), SYMBOL])
        tree[u(leaves + left)] = _priority(model.merges, first, second, left)
    for node in range(leaves - 1, 0, -1):
        tree[u(node)] = min(tree[u(2 * node)], tree[u(2 * node + 1)])
    best = tree[1]
    while best != NO_PAIR:
        left = best & 0xFFFFFFFF
        right, before = signed(tokens[u(left), NEXT]), signed(tokens[u(left), PREVIOUS])
        after = tokens[u(right), NEXT]
        first, second = signed(tokens[u(left), SYMBOL]), signed(tokens[u(right), SYMBOL])
        new = _result(model.results, model.tied, best >> 32, first, second)
        none = before >> 63  # with no token before, the one that goes stands in, and gets no pair
        before = before & ~none | right & none
        earlier = _priority(model.merges, tokens[u(before), SYMBOL] | none, new, before)
        later = _priority(model.merges, new, signed(tokens[u(after), SYMBOL]), left)
        tokens[u(left), SYMBOL], tokens[u(left), NEXT] = new, after
        tokens[u(after), PREVIOUS] = left
        _update(tree, leaves + right, signed(NO_PAIR))
        _update(tree, leaves + before, earlier)
        best = _update(tree, leaves + left, later)

    left, first = 0, at
    while left < count:
        symbol, code, size = tokens[u(left), SYMBOL], signed(tokens[u(left), ORIGIN]), 1
        if 0 <= symbol < model.pieces:
            out[u(at)] = symbol
        elif code < 0:
            out[u(at)] = -1 - code
        elif len(model.unknown) == 1 or code < 0x80:
            out[u(at)] = model.unknown[code % len(model.unknown)]
        else:
            size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
            out[u(at)] = model.unknown[(0xF00 >> size | code >> 6 * (size - 1)) & 255]
            for step in range(1, size):
                out[u(at + step)] = model.unknown[0x80 | code >> 6 * (size - 1 - step) & 63]
        for step in range(size):
            tree[u(at - first + step)] = tokens[u(left), PLACE]
        at += size
        left = tokens[u(left), NEXT]
    return at
