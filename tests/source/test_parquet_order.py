"""Parquet as indexed data: exactly once, resumed anywhere, and each byte read about once."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import shardline as sl
from builders import bytes_read, noise, numbered_shards, run_code
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, checkpoint, flat, loaded, new_folder, ranks, resumed, take, unmasked
from tables import numbered, numbered_files, parquet

SIZE, COUNT, TOKENS = 20_000, 1600, 4096
PAGES = {"data_page_size": 100_000, "write_batch_size": 4, "use_dictionary": False}
LAYOUTS = {
    "small groups": {"row_group_size": 20},
    "page index": PAGES | {"write_page_index": True},
    "page index, plain": PAGES | {"write_page_index": True, "compression": "none"},
    "one group": PAGES,
    "one group, version 2": PAGES | {"data_page_version": "2.0"},
}


@pytest.fixture(scope="module", params=LAYOUTS)
def large(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "a.parquet"
    return parquet(path, numbered(COUNT, SIZE), **LAYOUTS[request.param])


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_window": 9 << 20}]
)
def test_an_epoch_reads_each_byte_about_once_over_all_ranks(large, options):
    seen, before = [], bytes_read()
    for rank in range(2):
        fields = NUMBER | {"data": sl.Bytes("data")}
        for batch in sl.Loader(large, fields, 50, rank=rank, world_size=2, **options):
            seen += batch["n"].tolist()
            assert batch["data"][0] == noise(SIZE, int(batch["n"][0]))
    assert sorted(seen) == list(range(COUNT))
    assert (seen == sorted(seen)) == (not options)
    # The block in which the two ranks meet is read by both, and so are the pages at its edges.
    # In order, a thread that would wait also decodes the next block, of up to 8 MiB.
    assert bytes_read() - before < (1.3 if options else 1.8) * large.stat().st_size


def test_a_small_window_mixes_rows_from_all_over(large):
    first = loaded(large, shuffle=True, shuffle_window=16 << 20)[:100]
    assert len({number // 200 for number in first}) >= 3


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"write_page_index": True}])
def test_lists_in_a_row_group_that_is_cut(tmp_path, version, options):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(0, 2 * TOKENS, 1000)])
    tokens = rng.integers(0, 5000, offsets[-1], np.int32)
    columns = {"cls": range(1000), "tokens": pa.ListArray.from_arrays(offsets, tokens)}
    path = parquet(tmp_path / "a.parquet", columns, data_page_version=version, **options)
    fields, seen = NUMBER | {"x": sl.Int("tokens", ragged=True, dtype="int32")}, []
    loader = sl.Loader(path, fields, 100, shuffle=True, shuffle_window=4 << 20, epochs=2)
    for batch in loader:
        expected = [tokens[offsets[n] : offsets[n + 1]] for n in batch["n"]]
        assert np.array_equal(batch["x"][0], np.concatenate(expected))
        seen += batch["n"].tolist()
    assert sorted(seen) == sorted([*range(1000)] * 2)
    assert loader.stats()["chunks_decoded"] > 2


@given(
    counts=st.lists(st.integers(0, 90), min_size=1, max_size=4).map(lambda own: [*own, 40]),
    group=st.integers(1, 60),
    options=st.sampled_from([{}, {"shuffle": "global"}, {"shuffle": True}])
    | st.integers(1, 9000).map(lambda window: {"shuffle": True, "shuffle_window": window}),
    worlds=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    steps=st.integers(0, 2),
)
def test_every_row_comes_once_across_a_resume_on_other_ranks(
    scratch, counts, group, options, worlds, steps
):
    paths = numbered_files(new_folder(scratch), counts, 50, row_group_size=group)
    options = options | {"batch_size": 4, "last": "pad"}
    before = ranks(paths, worlds[0], **options)
    seen = flat(flat(unmasked(take(loader, steps))) for loader in before)
    after = resumed(ranks(paths, worlds[1], **options), checkpoint(before))
    rest = [unmasked(loader) for loader in after]
    assert len({len(batches) for batches in rest}) == 1
    assert sorted(seen + flat(flat(rest))) == list(range(sum(counts)))


def test_state_of_other_rows_is_refused(tmp_path):
    state = sl.Loader(parquet(tmp_path / "a.parquet", numbered(9)), NUMBER, 3).state_dict()
    sl.Loader(parquet(tmp_path / "b.parquet", numbered(9)), NUMBER, 3).load_state_dict(state)
    other = sl.Loader(parquet(tmp_path / "c.parquet", numbered(9, first=1)), NUMBER, 3)
    with pytest.raises(ValueError, match="other data"):
        other.load_state_dict(state)


def test_order_does_not_depend_on_the_fields(large):
    options = {"shuffle": True, "shuffle_window": 9 << 20}
    [batch] = take(sl.Loader(large, NUMBER | {"data": sl.Bytes("data")}, 250, **options), 1)
    assert batch["n"].tolist() == loaded(large, **options)[:250]


def test_select_where_mix_and_pickle(tmp_path):
    data = sl.Dataset(numbered_files(tmp_path, [50, 70], 10, row_group_size=8))
    chosen = np.random.default_rng(0).permutation(120)[:60].tolist()
    assert loaded(pickle.loads(pickle.dumps(data.select(chosen)))) == chosen
    assert sorted(loaded(data.select(chosen), shuffle=True, shuffle_window=999)) == sorted(chosen)
    assert sorted(loaded(data, where=[(sl.Int("cls"), ">=", 100)], shuffle=True)) == list(
        range(100, 120)
    )
    assert loaded(data, memory_cache_size=1 << 20, epochs=2) == [*range(120)] * 2
    tar = sl.Dataset(numbered_shards(tmp_path, [5]))
    both = loaded(data[5:] + tar, shuffle=True, shuffle_window=999)
    assert sorted(both) == list(range(120))
    [batch] = sl.Loader(
        sl.Mix([data[5:], tar], weights=[23, 1]), NUMBER, 120, shuffle=True, steps_per_epoch=1
    )
    assert sorted(batch["n"]) == list(range(120))


def test_memory_follows_the_window_and_not_the_row_group(tmp_path):
    path = parquet(tmp_path / "a.parquet", numbered(1500, 100_000), **PAGES)
    code = """if True:
        import re, sys, shardline as sl
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        before, fields = peak(), {"x": sl.Packed("data", "uint8", 100_000)}
        loader = sl.Loader(sys.argv[1], fields, 4, shuffle=True, shuffle_window=24 << 20, threads=2)
        print(sum(len(batch["x"]) for batch in loader), peak() - before)
    """
    count, grown = map(int, run_code(code, path).split())
    assert count == 1500
    assert grown < 75 << 20
