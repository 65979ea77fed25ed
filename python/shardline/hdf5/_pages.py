"""The layout of a file's metadata: its pages, its stretches, and the user block before it."""

from collections.abc import Callable, Collection, Iterable

from shardline.hdf5._plan import Plan

PAGE_BYTES = [1 << power for power in range(9, 31)]

_LEAST_PAGE_BYTES = 4 << 10
_MOST_PAGE_BYTES = 16 << 20
_MOST_WASTE = 0.1
# libhdf5 reads so much of a header whose size it does not know yet.
_GUESSED_BYTES = 512
# The longest that a chunk's line in the table can be, without its position.
_CHUNK_LINE_BYTES = 104


def page_size(metadata_bytes: int, plans: Collection[Plan]) -> int:
    """The least that holds all metadata, unless that would waste too much of the file.

    `metadata_bytes` leaves out the chunk indexes. What is larger than a page takes whole pages.
    """
    needed = metadata_bytes + sum(map(_index_bytes, plans))
    pieces = [(plan.chunks, plan.stored_bytes / plan.chunks) for plan in plans if plan.chunks]
    allowed = _MOST_WASTE * sum(plan.stored_bytes for plan in plans) + needed

    def waste(page: int) -> float:
        # Compressed sizes vary, so on average half a piece or half a page is left over.
        return sum(count * _left_over(size, page) for count, size in pieces)

    usual = [size for size in PAGE_BYTES if _LEAST_PAGE_BYTES <= size <= _MOST_PAGE_BYTES]
    fitting = next((size for size in usual if size >= needed), _MOST_PAGE_BYTES)
    smaller = (size for size in reversed(usual) if size <= fitting and waste(size) <= allowed)
    return next(smaller, _LEAST_PAGE_BYTES)


def _left_over(size: float, page: int) -> float:
    return page / 2 if size >= page else size * size / (2 * page - size)


def _index_bytes(plan: Plan) -> int:
    if plan.sides is None or not plan.chunks:
        return 0
    axes = len(plan.sides)
    if plan.route == "object":  # It may keep an old B-tree, whose nodes have room for 64.
        return (64 + 2 * plan.chunks) * (24 + 8 * axes)
    return 512 + 20 * min(plan.slots, 1024 * plan.chunks)


def user_block_size(
    table_bytes: int, metadata_bytes: int, plans: Collection[Plan], page: int
) -> int:
    """Both sizes leave out the chunks. It is a power of two, and whole pages."""
    # Each page of metadata may take a line, and may be half empty.
    pages = 2 * (metadata_bytes + sum(map(_index_bytes, plans))) // page + 4
    table_bytes += pages * _CHUNK_LINE_BYTES
    lines = (
        plan.chunks * (_CHUNK_LINE_BYTES + len(str(list(plan.shape))))
        for plan in plans
        if not plan.variable["obstacle"]
    )
    return max(1 << (table_bytes + sum(lines) + 256).bit_length(), page)


def stretches(reads: Iterable[tuple[int, int]], page: int) -> list[tuple[int, int]]:
    """Where the metadata lies, from the start and end of each read of it."""
    own = (
        (start, min(end, start - start % page + page) if end - start <= _GUESSED_BYTES else end)
        for start, end in reads
    )
    # Reads within one page make one stretch.
    return merged(own, lambda end: max(end, (end - 1) | (page - 1)))


def merged(ranges: Iterable[tuple[int, int]], reach: Callable[[int], int]) -> list[tuple[int, int]]:
    """A range joins the one before if it starts no later than the `reach` of that one's end."""
    found = list[tuple[int, int]]()
    for start, end in sorted(ranges):
        if found and start <= reach(found[-1][1]):
            start, before = found.pop()
            end = max(end, before)
        found.append((start, end))
    return found
