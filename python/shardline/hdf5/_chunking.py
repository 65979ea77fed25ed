"""Chooses chunk shapes, and the blocks in which values are copied and compared."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

# The HDF Group's advice for object stores.
GOOD_BYTES = range(2 << 20, (16 << 20) + 1)
TARGET_BYTES = 4 << 20

_USUAL_BLOCK_BYTES = 32 << 20
_MOST_BLOCK_BYTES = 256 << 20

Shape = tuple[int, ...]


def scaled(sides: Sequence[int], shape: Sequence[int], elements: int) -> Shape:
    """Halves or doubles the sides in turn, to at most so many elements. Proportions are kept."""
    own = [max(min(side, length), 1) for side, length in zip(sides, shape, strict=True)]
    for axis in itertools.cycle(range(len(own))):
        if math.prod(own) <= max(elements, 1):
            break
        own[axis] = -(-own[axis] // 2)
    before = None
    while own != before:
        before = own.copy()
        for axis in reversed(range(len(own))):
            side = max(min(2 * own[axis], shape[axis]), 1)
            if math.prod(own) // own[axis] * side <= elements:
                own[axis] = side
    return tuple(own)


def counts(shape: Sequence[int], sides: Sequence[int]) -> Shape:
    return tuple(-(-length // side) for length, side in zip(shape, sides, strict=True))


def block_shape(shape: Shape, old: Shape, new: Shape, element_bytes: int) -> Shape:
    """Whole new chunks. If memory allows they cover an old one, which saves decoding it often."""
    all_chunks, chunk_bytes = counts(shape, new), math.prod(new) * element_bytes
    cover = [min(pair) for pair in zip(counts(old, new), all_chunks, strict=True)]
    size = min(max(math.prod(cover) * chunk_bytes, _USUAL_BLOCK_BYTES), _MOST_BLOCK_BYTES)
    chunks = scaled(cover, all_chunks, size // chunk_bytes)
    return tuple(count * side for count, side in zip(chunks, new, strict=True))


def tiles(box: Sequence[slice], sides: Shape) -> Iterator[tuple[slice, ...]]:
    """Those of a grid that touch `box`, each cut off at its end."""
    axes = (
        [
            slice(start, min(start + side, own.stop))
            for start in range(own.start - own.start % side, own.stop, side)
        ]
        for own, side in zip(box, sides, strict=True)
    )
    return itertools.product(*axes)


def blocks(
    shape: Shape, sides: Shape, chunk: Shape, written: Iterable[Shape] | None
) -> Iterator[tuple[slice, ...]]:
    """All, or those that touch a chunk at one of the positions `written`."""
    if written is None:
        yield from tiles([slice(0, length) for length in shape], sides)
        return
    starts = set[Shape]()
    for position in written:
        box = [*map(_cut, position, chunk, shape)]
        starts.update(tuple(axis.start for axis in tile) for tile in tiles(box, sides))
    for start in sorted(starts):
        yield tuple(map(_cut, start, sides, shape))


def _cut(start: int, side: int, length: int) -> slice:
    return slice(start, min(start + side, length))
