"""What a `Loader` refuses or warns of at construction."""

import pytest
import shardline as sl
from builders import numbered_shards
from loops import NUMBER


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": -1},
        {"batch_size": 2.5},
        {"shuffle": "yes"},
        {"seed": "zero"},
        {"epochs": 0},
        {"last": "keep"},
        {"threads": 0},
        {"prefetch": -1},
        {"on_error": "ignore"},
        {"on_error": "skip", "max_errors": -1},
        {"on_error": "skip", "max_errors": 1.5},
        {"workers": 2},
    ],
    ids=str,
)
def test_wrong_option_is_refused_at_construction_by_name(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=list(options)[-1]):
        sl.Loader(numbered_shards(tmp_path, [4]), NUMBER, **{"batch_size": 2} | options)


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({}, id="none"),
        pytest.param([sl.Key()], id="list"),
        pytest.param({"n": "cls"}, id="str-for-a-field"),
        pytest.param({"image": sl.Image(size=8)}, id="image-without-a-name"),
        pytest.param({"__mask__": sl.Key()}, id="name-of-the-mask"),
    ],
)
def test_wrong_fields_are_refused_at_construction(tmp_path, fields):
    with pytest.raises((TypeError, ValueError)):
        sl.Loader(numbered_shards(tmp_path, [4]), fields, batch_size=2, last="pad")


def test_missing_file_is_reported_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.tar"):
        sl.Loader(tmp_path / "gone.tar", NUMBER, batch_size=2)


def test_a_window_that_looks_like_a_sample_count_warns_for_a_stream(tmp_path):
    shards, fields = numbered_shards(tmp_path, [4]), {"n": sl.Int("cls")}
    with pytest.warns(UserWarning, match="in bytes"):
        sl.Loader(shards, fields, 2, shuffle=True, shuffle_window=1000, index=False)
