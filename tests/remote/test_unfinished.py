"""The markers of unfinished runs in stores, under each kind of credentials."""

import pytest
import shardline as sl
from builders import numbered_shards
from loops import loaded
from written import numbered, written

from .server import Reply

ALL = list(range(30))


@pytest.fixture
def run(tmp_path):
    def run(store, stops=False, **options):
        sources = numbered_shards(tmp_path, [5] * 6, bad={27} if stops else ())
        name, options = store.url("out/a-%d.tar"), options | store.options
        return sl.transform(sources, name, {"cls": sl.Int("cls")}, **options)

    return run


def read(store, pattern="out/a-*.tar"):
    return loaded(store.url(pattern), index=False, **store.options)


def stop(run, store, **options):
    with pytest.raises(sl.DataError):
        run(store, stops=True, **options)
    for pattern in ("out/a-*.tar", "out/*.tar", "**/*.tar"):
        with pytest.raises(FileNotFoundError, match="has not finished"):
            read(store, pattern)


def refuse(store, when):
    answer = store.back.answer
    store.back.answer = lambda one: Reply(403) if when(one) else answer(one)


@pytest.mark.parametrize("kind", ["s3-stand-in", "gs", "az"])
def test_a_glob_raises_until_the_run_is_finished(store_of, run, kind):
    stop(run, store := store_of(kind))
    with pytest.warns(UserWarning, match="has not finished"):
        assert read(store, "out/a-{0..4}.tar") == ALL[:25]
    run(store)
    assert read(store) == ALL
    assert not [path for path in store.back.objects if "unfinished" in path]


def test_credentials_that_can_neither_delete_nor_replace_finish_run_after_run(store_of, run):
    store = store_of("s3-stand-in")
    is_taken = store.back.objects.__contains__
    refuse(
        store, lambda one: one.method == "DELETE" or (one.method == "PUT" and is_taken(one.path))
    )
    stop(run, store)
    run(store)
    assert read(store) == ALL
    more = sl.TarWriter(store.url("out/a-%d.tar"), append=True, max_samples=1, **store.options)
    more.write(numbered(31)[30])
    with pytest.warns(UserWarning, match="has not finished"):
        read(store)
    more.close()
    assert sum(path.endswith(".done") for path in store.back.objects) == 2


def test_a_store_that_takes_only_the_names_of_shards_needs_no_marker(store_of, run):
    store = store_of("s3-stand-in")
    refuse(store, lambda one: one.method != "GET" and "unfinished" in one.path)
    run(store)
    assert read(store) == ALL


def test_a_run_that_has_deleted_all_its_old_shards_is_missed(store_of, run):
    store = store_of("s3-stand-in")
    run(store, shards=2)
    written(sl.TarWriter(store.url("out/b.tar"), **store.options), numbered(1))
    refuse(store, lambda one: one.method == "PUT" and one.path.endswith(".tar"))
    with pytest.raises(sl.WriteError):
        run(store, shards=2, overwrite=True)
    with pytest.raises(FileNotFoundError, match=r"'a-0\.tar' belongs to a transform"):
        read(store, "out/*.tar")


def test_a_writer_that_has_replaced_some_shards_leaves_an_error(store_of):
    store = store_of("s3-stand-in")
    name, options = store.url("out/a-%d.tar"), {"max_samples": 2, **store.options}
    written(sl.TarWriter(name, **options), numbered(6))
    samples = ({"__key__": f"{n}", "cls": 1 // (3 - n)} for n in range(6))
    with pytest.raises(ZeroDivisionError):
        written(sl.TarWriter(name, overwrite=True, **options), samples)
    for use in (lambda: read(store), lambda: sl.TarWriter(name, append=True, **options)):
        with pytest.raises(FileNotFoundError, match="left from an earlier run"):
            use()


@pytest.mark.parametrize(("pattern", "listings"), [("out/*.tar", 0), ("out/a-*.tar", 1)])
def test_a_reader_looks_for_markers_with_few_requests(store_of, run, pattern, listings):
    run(store := store_of("s3-stand-in"))
    assert sum("unfinished" in own.target for own in store.take_log()) < 10
    read(store, pattern)
    assert sum("unfinished" in own.target for own in store.take_log()) == listings


@pytest.mark.parametrize("pattern", ["out/*.tar", "out/a-*.tar"])
def test_a_run_that_ends_after_a_glob_is_read_whole(store_of, run, pattern):
    stop(run, store := store_of("s3-stand-in"))
    unfinished, answer = dict(store.back.objects), store.back.answer
    run(store)
    finished, store.front.page = dict(store.back.objects), 1000

    def become(objects):
        store.back.objects.clear()
        store.back.objects.update(objects)

    def ending(one):
        reply = answer(one)
        if "prefix=" in one.target and "unfinished" not in one.target:
            become(finished)
        return reply

    become(unfinished)
    store.back.answer = ending
    assert read(store, pattern) == ALL


def test_a_marker_that_is_listed_but_cannot_be_read_stands_for_every_shard(store_of, run):
    stop(run, store := store_of("s3-stand-in"))
    refuse(store, lambda one: "unfinished" in one.path)
    with pytest.raises(FileNotFoundError, match="a run that has not finished"):
        read(store)


def test_a_folder_in_which_runs_never_stop_finishing_is_an_error(store_of, run):
    run(store := store_of("s3-stand-in"))
    store.front.page, answer = 1000, store.back.answer

    def with_a_passing_marker(one):
        if "prefix=" not in one.target or "unfinished" in one.target:
            return answer(one)
        store.back.objects[marker] = next(iter(store.back.objects.values()))
        reply = answer(one)
        del store.back.objects[marker]
        return reply

    marker = "/bucket/data/out/.shardline-unfinished-names-0-0"
    store.back.answer = with_a_passing_marker
    with pytest.raises(FileNotFoundError, match="runs keep finishing"):
        read(store, "out/*.tar")
