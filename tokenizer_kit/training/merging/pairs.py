"""The merge loop's kernels: pair counts that stay exact while symbols are merged in place.

`cells` has an int64 for each character or byte of each distinct segment, and 0 between them. The first cell
of a token holds its segment's weight and its symbol; its other cells hold INSIDE, the last with its
symbol, so that both neighbours of a token are one step away. Where symbols and weights are few enough,
a cell is a uint32, and holds the place of its weight in `weights`.

`table` has a row for each tracked pair: key, count, and the start and number of its positions in `pool`.
A pair gains all its positions in the merge that makes its newer symbol, so they lie together and are
never appended to. Stale positions and stale `heap` rows (count, key) are dropped when they are met.
"""

from typing import Any

from ...intrinsics import prefetch
from ...kernels import inlined, kernel, mix, signed, u, unit
from ...storage.arrays import Array

INSIDE = 1 << 22
SYMBOL = INSIDE - 1
WEIGHT_SHIFT = 23
NARROW_SYMBOLS, NARROW_WEIGHTS = 1 << 16, 1 << 15
AHEAD = 16  # how many positions early a merge asks for memory
DENSE = 128  # the first symbols are the most frequent, and most pairs are of these
KEY, COUNT, START, SIZE = range(4)
TABLE_USED, POOL_USED, HEAP_USED, FLOOR, NEXT = range(5)
WEIGHT, LEFT, RIGHT, SAVED = range(4)  # columns of a list of merges


@inlined
def _layout(cells: Array) -> tuple[int, int, int]:
    """INSIDE, SYMBOL and WEIGHT_SHIFT for cells of this size."""
    return (NARROW_SYMBOLS, NARROW_SYMBOLS - 1, 17) if cells.itemsize == 4 else (INSIDE, SYMBOL, WEIGHT_SHIFT)


@inlined
def _weight(cells: Array, at: int, weights: Array) -> int:
    held = signed(cells[u(at)]) >> _layout(cells)[2]
    return weights[u(held)] if cells.itemsize == 4 else held


@kernel
def lay_out(data: Array, offsets: Array, weights: Array, symbols: Array, cells: Array) -> None:
    """Write the segments into `cells` after a first 0. A character whose symbol is 0 cuts its segment."""
    cell, shift = 1, _layout(cells)[2]
    for segment in range(len(weights)):
        at = offsets[segment]
        while at < offsets[segment + 1]:
            code, size = unit(data, at, symbols)
            cells[u(cell)] = weights[segment] << shift | symbols[u(code)]
            at += size
            cell += 1
        cell += 1


@inlined
def _find(table: Array, key: int) -> int:
    slot = mix(key) & len(table) - 1
    while table[u(slot), KEY] != key and table[u(slot), KEY] != 0:
        slot = slot + 1 & len(table) - 1
    return u(slot)


@kernel
def scan_pairs(cells: Array, weights: Array, lengths: Array, dense: Array, table: Array, pool: Array) -> int:
    """With an empty `pool`, count all pairs; else record the positions of those in `table`.

    A pair of two symbols below DENSE has no row, but two numbers in `dense`: its count and size, or where its
    next position goes. Returns the number of rows added, or -1 if the table is too small.
    """
    inside, symbol, _ = _layout(cells)
    added = 0
    for at in range(1, len(cells) - 1):
        if cells[u(at)] & inside:
            continue
        left = signed(cells[u(at)] & symbol)
        right = signed(cells[u(at + lengths[u(left)])] & symbol)
        if left | right < DENSE:
            if len(pool):
                _place(pool, dense, 2 * (left * DENSE + right), at)
            else:
                dense[u(2 * (left * DENSE + right))] += _weight(cells, at, weights)
                dense[u(2 * (left * DENSE + right) + 1)] += 1
        elif left and right:
            later = min(at + AHEAD, len(cells) - 2)  # rare symbols come in runs, and their rows lie far apart
            key = signed(cells[u(later)] & symbol) << 32 | cells[u(later + 1)] & symbol
            prefetch(table, 32 * (mix(key) & len(table) - 1))
            slot = _find(table, left << 32 | right)
            if len(pool) == 0:
                if table[slot, KEY] == 0:
                    table[slot, KEY] = left << 32 | right
                    added += 1
                    if added > len(table) // 2:
                        return -1
                table[slot, COUNT] += _weight(cells, at, weights)
                table[slot, SIZE] += 1
            elif table[slot, KEY]:
                pool[u(table[slot, START] + table[slot, SIZE])] = at
                table[slot, SIZE] += 1
    return added


@kernel
def enter_rows(rows: Array, table: Array) -> None:
    for row in range(len(rows)):
        slot = _find(table, rows[row, KEY])
        for column in range(4):
            table[slot, column] = rows[row, column]


@inlined
def _before(count: int, key: int, heap: Array, row: int) -> bool:
    return count > heap[row, 0] or (count == heap[row, 0] and key < heap[row, 1])


@inlined
def _push(heap: Array, state: Array, count: int, key: int) -> None:
    row = state[HEAP_USED]
    state[HEAP_USED] += 1
    while row and _before(count, key, heap, (row - 1) // 2):
        parent = (row - 1) // 2
        heap[row, 0], heap[row, 1] = heap[parent, 0], heap[parent, 1]
        row = parent
    heap[row, 0], heap[row, 1] = count, key


@inlined
def _replace_top(heap: Array, size: int, count: int, key: int) -> None:
    row = 0
    while 2 * row + 1 < size:
        child = 2 * row + 1
        if child + 1 < size and _before(heap[child + 1, 0], heap[child + 1, 1], heap, child):
            child += 1
        if _before(count, key, heap, child):
            break
        heap[row, 0], heap[row, 1] = heap[child, 0], heap[child, 1]
        row = child
    heap[row, 0], heap[row, 1] = count, key


@inlined
def _pop_best(table: Array, heap: Array, state: Array) -> tuple[int, int]:
    """Remove the most frequent pair (ties: the lowest key) from the heap. (0, 0) if none reaches FLOOR."""
    while state[HEAP_USED]:
        key = heap[0, 1]
        count = table[_find(table, key), COUNT]
        if state[FLOOR] <= count < heap[0, 0]:
            _replace_top(heap, state[HEAP_USED], count, key)
            continue
        state[HEAP_USED] -= 1
        last = state[HEAP_USED]
        _replace_top(heap, last, heap[last, 0], heap[last, 1])
        if count >= state[FLOOR]:
            return count, key
    return 0, 0


@kernel
def merge_best(arrays: Any, longest: int, listed: Array) -> int:
    """Make the best merges and list them, up to one whose `sizes` add up past `longest` or that has no room.

    Returns how many were made. The row after those has the pair that was left, which is off the heap.
    If the first row has a WEIGHT already, its pair is merged first, whatever its size.
    """
    state, lengths, sizes = arrays.state, arrays.lengths, arrays.sizes
    for row in range(len(listed)):
        given = row == 0 and listed[0, WEIGHT] != 0
        if not given:
            listed[row, WEIGHT], key = _pop_best(arrays.table, arrays.heap, state)
            listed[row, LEFT], listed[row, RIGHT] = key >> 32, key & SYMBOL
        left, right, new = listed[row, LEFT], listed[row, RIGHT], state[NEXT]
        if not given and (listed[row, WEIGHT] == 0 or sizes[left] + sizes[right] > longest):
            return row
        lengths[new], sizes[new] = lengths[left] + lengths[right], min(sizes[left] + sizes[right], SYMBOL)
        listed[row, SAVED] = _merge_pair(arrays, left, right, new)
        if listed[row, SAVED] < 0:
            return row
        state[NEXT] += 1
    return len(listed)


@inlined
def _note(near: Array, touched: Array, count: int, side: int, weight: int) -> int:
    touched[u(count)] = side
    count += near[u(2 * side + 1)] == 0
    near[u(2 * side)] += weight
    near[u(2 * side + 1)] += 1
    return count


@inlined
def _merge_pair(arrays: Any, left: int, right: int, new: int) -> int:
    """Replace each `left right` by `new`. Returns the weight of those merged, or -1 for want of room.

    Every new pair holds `new`, so the changes gather in `near`, which has a weight and a number of places
    for each neighbouring symbol and side: 2 * symbol before, 2 * symbol + 1 after.
    """
    cells, weights, lengths, _, table, pool, heap, state, near, cursors, touched, found = arrays
    inside, symbol, _ = _layout(cells)
    slot = _find(table, left << 32 | right)
    first, size = table[slot, START], table[slot, SIZE]
    if state[POOL_USED] + 2 * size >= len(pool) or state[TABLE_USED] + 2 * min(size, new) > len(heap):
        return -1
    merged = sides = total = signed(0)
    end, half, length, last = signed(-1), signed(lengths[left]), signed(lengths[new]), first + size - 1
    for item in range(first, first + size):
        prefetch(cells, cells.itemsize * pool[u(min(item + AHEAD, last))])
        at = signed(pool[u(item)])
        if cells[u(at)] & (inside | symbol) != left or cells[u(at + half)] & symbol != right:
            continue
        weight = _weight(cells, at, weights)
        before = (
            0 if at == end else signed(cells[u(at - 1)] & symbol)
        )  # else the last merge counted this pair
        end = at + length
        after = signed(cells[u(end)] & symbol)
        if after == left and cells[u(end + half)] & symbol == right:
            after = new
        cells[u(at)] ^= left ^ new
        cells[u(at + half)] = cells[u(end - 1)] = inside | new
        sides = _note(near, touched, sides, 2 * before, weight)
        sides = _note(near, touched, sides, 2 * after + 1, weight)
        found[u(3 * merged)], found[u(3 * merged + 1)], found[u(3 * merged + 2)] = at, before, after
        merged += 1
        total += weight

    for item in range(sides):
        prefetch(table, 32 * (mix(_lost(touched[item], left, right, new)) & len(table) - 1))
    free = first  # the merged pair's positions make room for those of the new ones
    for item in range(sides):
        side = signed(touched[item])
        other, weight, occurrences = side >> 1, near[2 * side], near[2 * side + 1]
        near[2 * side], near[2 * side + 1], cursors[side] = 0, 0, len(pool) - 1
        if other == 0:
            continue
        row = _find(table, _lost(side, left, right, new))
        table[row, COUNT] -= weight * (table[row, KEY] != 0)
        if weight >= state[FLOOR]:
            gained = new << 32 | other if side & 1 else other << 32 | new
            row = _find(table, gained)
            table[row, KEY], table[row, COUNT], table[row, SIZE] = gained, weight, occurrences
            if occurrences <= first + size - free:
                table[row, START] = cursors[side] = free
                free += occurrences
            else:
                table[row, START] = cursors[side] = state[POOL_USED]
                state[POOL_USED] += occurrences
            state[TABLE_USED] += 1
            _push(heap, state, weight, gained)
    if size:
        table[slot, COUNT] = 0

    for item in range(merged):
        at, before, after = signed(found[3 * item]), signed(found[3 * item + 1]), signed(found[3 * item + 2])
        _place(pool, cursors, 2 * before, at - lengths[u(before)])
        _place(pool, cursors, 2 * after + 1, at)
    return total


@inlined
def _lost(side: int, left: int, right: int, new: int) -> int:
    """The pair that a neighbour was in before the merge."""
    other = side >> 1
    return right << 32 | (left if other == new else other) if side & 1 else other << 32 | left


@inlined
def _place(pool: Array, cursors: Array, side: int, at: int) -> None:
    """The positions of pairs that are not tracked all go to the pool's last place."""
    cursor = cursors[u(side)]
    pool[u(cursor)] = at
    cursors[u(side)] = min(cursor + 1, len(pool) - 1)
