"""Windows over rows, against NumPy's sliding views; strided arrays; and columns as a vector."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import shardline as sl
from builders import jpeg, tar_shard, write
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from shardline import hdf5

ROWS = [2500, 3, 60]
SERIES = np.random.default_rng(0).normal(size=(sum(ROWS), 3)).round(3)
FRAME = pd.DataFrame(SERIES, columns=[*"abc"]).assign(n=range(len(SERIES)))
PARTS = np.split(np.arange(len(SERIES)), np.cumsum(ROWS)[:-1])


def windows_of(parts, size, step=1, dilation=1):
    """The rows of each."""
    span = (size - 1) * dilation + 1
    views = [
        sliding_window_view(own, span)[::step, ::dilation] for own in parts if len(own) >= span
    ]
    return np.concatenate([*views, np.empty((0, size), int)])


def whole(data, fields, size=500, **options):
    batches = list(sl.Loader(data, fields, size, **options))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in fields}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    for number, rows in enumerate(PARTS):
        (own := FRAME.iloc[rows]).to_csv(folder / f"{number}.csv", index=False)
        own.to_parquet(folder / f"{number}.parquet", row_group_size=300)
        with h5py.File(folder / f"{number}.h5", "w") as file:
            for name in own:
                file.create_dataset(name, data=own[name], chunks=(3,), compression="gzip")
    first, second, third = (sl.Arrays(FRAME.iloc[rows]) for rows in PARTS)
    return {
        "Arrays": first + second + third,
        "Csv": sl.Csv(f"{folder}/*.csv"),
        "Parquet": sl.Dataset(f"{folder}/*.parquet"),
        "HDF5": hdf5.Rows(f"{folder}/*.h5", [*"abcn"]),
    }


KINDS = ["Arrays", "Csv", "Parquet", "HDF5"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("geometry", [(8,), (1,), (5, 3, 4), (4, 9), (200, 7)])
def test_only_whole_windows_and_none_across_files(sources, kind, geometry):
    data, rows = sources[kind].windows(*geometry), windows_of(PARTS, *geometry)
    fields = {
        "n": sl.Int("n"),
        "x": sl.Float([*"abc"]),
        "last": sl.Float("b", dtype="float64", steps=slice(-1, None)),
        "back": sl.Float(["c", "n"], steps=slice(None, None, -2)),
    }
    found = whole(pickle.loads(pickle.dumps(data)), fields, shuffle=True)
    order = np.argsort(found["n"][:, 0])
    assert len(data) == len(rows)
    for name, wanted in {
        "n": rows,
        "x": SERIES[rows].astype("f4"),
        "last": SERIES[rows[:, -1:], 1],
        "back": FRAME[["c", "n"]].to_numpy("f4")[rows[:, ::-2]],
    }.items():
        np.testing.assert_array_equal(found[name][order], wanted, strict=True)
    assert [*map(int, data[-1]["n"])] == rows[-1].tolist()


@pytest.mark.parametrize("kind", [*KINDS, "one array"])
@pytest.mark.parametrize(
    "chosen", [np.s_[:2000], np.s_[5::6], np.s_[::-1], FRAME["a"].to_numpy() > 0]
)
def test_windows_of_a_selection_and_a_selection_of_windows(sources, kind, chosen):
    data, parts = (
        (sources[kind], PARTS) if kind in sources else (sl.Arrays(FRAME), [np.arange(len(FRAME))])
    )
    numbers = np.arange(len(FRAME))[chosen]
    parts = sorted(
        (numbers[np.isin(numbers, own)] for own in parts),
        key=lambda own: np.isin(numbers, own).argmax(),
    )
    windows = (data[chosen] if isinstance(chosen, slice) else data.select(chosen)).windows(6, 2)
    assert np.array_equal(windows[3::5].column(sl.Int("n")), windows_of(parts, 6, 2)[3::5])


def test_ranks_and_resume(sources):
    def loader(**ranks):
        return sl.Loader(
            sources["Parquet"].windows(8),
            {"n": sl.Int("n")},
            50,
            shuffle=True,
            shuffle_window=20_000,
            last="pad",
            **ranks,
        )

    first = loader()
    seen = [batch["n"] for _, batch in zip(range(9), iter(first), strict=False)]
    for rank in 0, 1:
        (own := loader(rank=rank, world_size=2)).load_state_dict(first.state_dict())
        seen += [batch["n"][batch["__mask__"]] for batch in own]
    assert np.array_equal(np.sort(np.concatenate(seen), 0), windows_of(PARTS, 8))


@pytest.mark.parametrize(("shape", "chunk"), [((600_000, 16), 2048), ((3000, 64, 64), 16)])
@pytest.mark.parametrize("shuffle", [True, False])
def test_an_epoch_decodes_each_chunk_about_once(tmp_path, shape, chunk, shuffle):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        x = np.broadcast_to(np.arange(shape[0], dtype="f4"), shape[::-1]).T
        file.create_dataset("x", data=x, chunks=(chunk, *shape[1:]), compression="lzf")
    data = hdf5.Rows(tmp_path / "a.h5", "x", chunk_cache_size=0).windows(4, 2)
    loader = sl.Loader(data, {"x": sl.Array("x")}, 128, shuffle=shuffle, shuffle_window=20 << 20)
    corners = np.concatenate(
        [batch["x"].reshape(len(batch["x"]), 4, -1)[:, :, -1] for batch in loader]
    )
    assert np.array_equal(np.sort(corners, 0), windows_of([np.arange(shape[0])], 4, 2))
    assert 1 <= loader.stats()["chunks_decoded"] / -(-shape[0] // chunk) < 1.15


def test_a_default_fills_one_cell_and_a_bad_cell_costs_its_windows(tmp_path):
    lines = [
        "a,b,word",
        "1,10,x",
        "2,,y",
        "3,30,x",
        "4,40,",
        "5,50,y",
        "6,60,x",
        "7,70,x",
        "8,80,y",
    ]
    data = sl.Csv(write(tmp_path / "a.csv", "\n".join(lines).encode()))
    assert data.column(sl.Float(["a", "b"], default=-1))[:3].tolist() == [[1, 10], [2, -1], [3, 30]]
    windows = data.windows(2)
    assert windows.column(sl.Int(["b", "a"], default=-1))[1].tolist() == [[-1, 2], [30, 3]]
    assert windows.column(sl.Text("word", default=None))[2] == ["x", None]
    assert windows.column(sl.Int("word", classes=["x", "y"], one_hot=2, default=0)).shape == (
        7,
        2,
        2,
    )
    assert windows.column(sl.Key())[1] == "a.csv:3"
    assert windows.column(sl.Float("a", apply=lambda own, _: own.sum()))[0] == 3
    with pytest.warns(sl.DataWarning, match="a.csv:3.*field 'b'"):
        column = windows.column(sl.Float(["a", "b"]), on_error="skip")
    assert column.mask.any((1, 2)).tolist() == [True, True] + [False] * 5
    assert windows[1:].column(sl.Float("b", steps=slice(1, 2)))[0] == 30


def test_no_window_spans_a_row_that_was_skipped(tmp_path):
    path = write(tmp_path / "a.csv", b"a,b\n1,1\n2,2\n3\n4,4\n5,5\n6,6\n")
    with pytest.warns(sl.DataWarning):
        data = sl.Csv(path, on_error="skip")
    assert data.windows(2).column(sl.Int("a")).tolist() == [[1, 2], [4, 5], [5, 6]]


@pytest.mark.parametrize(
    ("values", "field", "words"),
    [([1, 1e300], sl.Float("x"), "out of the range"), ([1, 1.5], sl.Int("x"), "not an integer")],
)
def test_numbers_that_do_not_fit_are_refused_as_in_rows(values, field, words):
    with pytest.raises(sl.DataError, match=f"sample '1'.*{words}"):
        sl.Arrays(x=np.array(values)).windows(2).column(field)


def test_frames_share_one_crop(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(40, 40)}] * 5)
    clips = sl.Dataset(path).windows(3).column(sl.Image("jpg", size=8, crop=sl.RandomResizedCrop()))
    assert clips.shape == (3, 3, 8, 8, 3)
    assert (clips == clips[:, :1]).all()
    assert (clips != clips[:1]).any()


def test_what_windows_refuse(tmp_path):
    rows, fields = sl.Arrays(x=np.arange(9)), {"x": sl.Int("x")}
    data = rows.windows(3)
    for call, words in [
        (lambda: data.split(0.2), "overlap"),
        (lambda: rows.split(0.2)[0].windows(2), "no neighbours"),
        (lambda: data + rows, "same size"),
        (
            lambda: sl.Loader(sl.Mix([data, rows.windows(2)]), fields, 1, steps_per_epoch=1),
            "same size",
        ),
        (lambda: data.windows(2), "takes no windows"),
        (lambda: sl.transform(data, tmp_path / "a.tar"), "takes no windows"),
        (lambda: sl.Loader(data, fields, 1, where=[(fields["x"], ">", 1)]), "select"),
        (lambda: data.column(sl.Int("x", ragged=True)), "one shape"),
        (lambda: data.column(sl.Int("x", steps=slice(1, 4))), "does not fit windows of 3"),
        (lambda: rows.column(sl.Int("x", steps=slice(1))), "needs windows"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert [*map(len, rows.windows(3, 3).split(1 / 3))] == [2, 1]
    assert rows.windows(10).column(fields["x"]).shape == (0, 10)


def test_a_vector_comes_from_any_source(tmp_path, sources):
    tar = tar_shard(tmp_path / "a.tar", [{"a": b"1", "b": b"2.5"}])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(a=[1], b=[2.5])
    fields = {"x": sl.Float(pd.Index(["b", "a"]))}
    for source in tar, tmp_path / "a.h5", [{"a": 1, "b": 2.5}]:
        assert whole(source, fields, cache="memory", epochs=2)["x"].tolist() == [[2.5, 1]] * 2
    with pytest.raises((sl.DataError, ValueError), match="'d'"):
        sl.Loader(sources["Parquet"], {"x": sl.Float(["a", "d"], default=0)}, 1)


SLICES = st.builds(slice, st.none() | st.integers(0, 2), st.none(), st.sampled_from([1, 2, -1]))


@given(
    st.tuples(SLICES, SLICES, SLICES),
    st.permutations(range(3)),
    st.sampled_from(["u1", "f4", "c8", ">i2"]),
)
def test_any_view_gives_what_its_copy_gives(slices, axes, dtype):
    view = np.arange(120).astype(dtype).reshape(6, 4, 5)[slices].transpose(axes)
    data = pickle.loads(pickle.dumps(sl.Arrays(x=view, y=np.broadcast_to(view[0], view.shape))))
    assert np.array_equal(sl.Arrays(x=view).column(sl.Array("x")), view)
    assert (data.column(sl.Array("y")) == view[0]).all()
    if len(view) > 1:
        assert np.array_equal(
            sl.Arrays(x=view).windows(2).column(sl.Array("x")), np.stack([view[:-1], view[1:]], 1)
        )
    states = (
        sl.Loader(sl.Arrays(x=own), {"x": sl.Array("x")}, 1).state_dict()
        for own in (view, view.copy())
    )
    assert next(states) == next(states)


def test_a_sliding_view_is_neither_copied_nor_pickled_row_by_row():
    series = np.zeros((100_000, 4), "f4")
    tracemalloc.start()
    try:
        data = sl.Arrays(x=sliding_window_view(series, 64, 0))
        assert tracemalloc.get_traced_memory()[1] < series.nbytes / 10
    finally:
        tracemalloc.stop()
    assert len(pickle.dumps(data)) < 1.1 * series.nbytes
    series[63] = 7
    assert data[:1].column(sl.Array("x"))[0, :, -1].tolist() == [7] * 4


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("a\n1\n2\n\n4\n5\n\n", [[1, 2], [4, 5]]),
        ("a,b\n1,0\n2,0\n,\n4,0\n5,0\n", [[1, 2], [4, 5]]),
        ("a,b\n1,0\n2,0\n\n3,0\n", [[1, 2], [2, 3]]),
        ("a\r\r\n1\r\r\n2\r\r\n3\r\r\n", [[1, 2], [2, 3]]),
    ],
)
def test_no_window_crosses_a_row_of_empty_cells(tmp_path, text, wanted):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    assert sl.Csv(path).windows(2).column(sl.Float("a")).tolist() == wanted
