"""`shardline.ray` on a real cluster of two nodes, which jobs/ray_job.py runs and drives."""

import gzip
import importlib.util
import io
import multiprocessing
import operator
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import files_in, jpeg, noise, npy, numbered_shards, tar_shard, tfrecord_shard, write
from docs.pages import documented
from remote.programs import GET_WEED, WEED
from shardline._cli import main
from tables import parquet
from written import names_beside_marker, tar_samples

pytestmark = pytest.mark.slow

JOB = Path(__file__).parents[1] / "jobs" / "ray_job.py"
TIMEOUT = 400

CROP = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop(), hflip=0.5, dtype="float16")
NUMBER = {"n": sl.Int("cls")}
CROPS = {**NUMBER, "image": CROP}

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_open_telemetry": "0",
    "RAY_enable_metrics_collection": "0",
    # Despite its name, this keeps every address on loopback on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_health_check_timeout_ms": "60000",
    # As under Ray Train. No task may take these for its own.
    "RANK": "1",
    "WORLD_SIZE": "3",
}


def isolation():
    """A command prefix for a network of only loopback, and processes that all end with it."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    prefix = ["unshare", *user, "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"Ray would probe outside hosts, and no namespace can be made: {error}")
    return prefix


@pytest.fixture(scope="module")
def cluster():
    """Calls a function of the job by name."""
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs ray")
    command = [*isolation(), sys.executable, JOB]
    ours, theirs = multiprocessing.Pipe()
    path = os.pathsep.join([os.environ["PATH"], os.path.dirname(WEED or sys.executable)])

    def call(name, *arguments, **options):
        ours.send((name, arguments, options))
        if not ours.poll(TIMEOUT):
            ours.close()  # A late answer must not pass for the next call's.
            pytest.fail("the cluster does not answer")
        result, error = ours.recv()
        if error is not None:
            raise error
        return result

    # A short path, since Ray puts sockets in it.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as home:
        with theirs:
            job = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=os.environ
                | ENVIRONMENT
                | {"HOME": home, "RAY_TMPDIR": home, "TMPDIR": home, "PATH": path},
                cwd=home,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        try:
            yield call
        finally:
            job.kill()
            job.wait()
            ours.close()


def photo_shards(folder, counts, *, compress=bytes, ballast=0):
    """Numbered samples that all have the same picture, so that only their draws tell them apart."""
    picture, paths, first = jpeg(90, 120), [], 0
    for shard, count in enumerate(counts):
        samples = [
            {"jpg": picture, "cls": b"%d" % n, "bin": noise(ballast, n)}
            for n in range(first, first + count)
        ]
        path = tar_shard(folder / f"shard-{shard}.tar", samples, first=first)
        paths.append(write(path, compress(path.read_bytes())))
        first += count
    return paths


def numbers(rows):
    return sorted(int(row["n"]) for row in rows)


def images(rows):
    return np.stack([row["image"] for row in sorted(rows, key=lambda row: row["n"])])


# The data source


@pytest.mark.parametrize(("blocks", "batch_size"), [(1, 64), (5, 3), (4, 1), (40, 64)])
def test_indexed_rows_are_a_loaders_however_they_are_split(cluster, tmp_path, blocks, batch_size):
    shards = photo_shards(tmp_path, [11, 0, 1, 11])
    [expected] = sl.Loader(shards, CROPS, 23, seed=7)
    rows = cluster("read", shards, CROPS, seed=7, blocks=blocks, batch_size=batch_size)
    assert numbers(rows) == list(range(23))
    np.testing.assert_array_equal(images(rows), expected["image"], strict=True)


def test_streamed_draws_follow_the_seed_and_neither_the_split_nor_repeat(cluster, tmp_path):
    shards = photo_shards(tmp_path, [5, 5, 0, 5, 5], compress=gzip.compress)
    whole, split, reseeded = (
        cluster("read", shards, CROPS, seed=seed, blocks=blocks, batch_size=batch_size)
        for seed, blocks, batch_size in [(0, 1, 64), (0, 3, 2), (1, 5, 64)]
    )
    assert numbers(whole) == numbers(split) == numbers(reseeded) == list(range(20))
    np.testing.assert_array_equal(images(whole), images(split))
    assert len({image.tobytes() for image in images(whole + reseeded)}) == 40


@pytest.mark.parametrize("kind", ["folder", "arrays", "csv", "lines", "parquet"])
def test_other_sources_give_each_row_once(cluster, tmp_path, kind):
    text = "".join(f"{n}\n" for n in range(9)).encode()
    files = [write(tmp_path / "a" / f"{n}.txt", b"%d" % n) for n in range(9)]
    source, name = {
        "folder": lambda: (sl.Folder(files), "txt"),
        "arrays": lambda: (sl.Arrays(n=np.arange(9)), "n"),
        "csv": lambda: (sl.Csv(write(tmp_path / "a.csv", b"n\n" + text)), "n"),
        "parquet": lambda: (sl.Dataset(parquet(tmp_path / "a.parquet", {"n": range(9)})), "n"),
        "lines": lambda: (sl.Lines(write(tmp_path / "a.txt", text)), "text"),
    }[kind]()
    assert numbers(cluster("read", source[1:], {"n": sl.Int(name)}, blocks=3)) == list(range(1, 9))


def test_windows_cross_the_blocks_of_a_read(cluster, tmp_path):
    data = sl.Dataset(parquet(tmp_path / "a.parquet", {"n": range(50)}, row_group_size=7))
    fields = {"n": sl.Int("n", steps=slice(3, 5))}
    rows = [row["n"].tolist() for row in cluster("read", data.windows(5), fields, blocks=3)]
    assert sorted(rows) == [[n, n + 1] for n in range(3, 49)]


def test_every_kind_of_column_arrives_unchanged(cluster, tmp_path):
    sizes = [(8, 9), (8, 9), (5, 4), (8, 9), (7, 7)]
    samples = [
        {
            "jpg": jpeg(*size),
            "bin": b"%d\0\0" % n,
            "txt": f"é{n}".encode(),
            "npy": npy(np.eye(2) * n),
        }
        for n, size in enumerate(sizes)
    ]
    shard = tar_shard(tmp_path / "a.tar", samples)
    fields = {
        "key": sl.Key(),
        "image": sl.Image("jpg"),
        "bytes": sl.Bytes("bin"),
        "text": sl.Text("txt"),
        "array": sl.Array("npy"),
        "absent": sl.Text("absent", default=None),
    }
    [expected] = sl.Loader(shard, fields, 5)
    rows = sorted(cluster("read", shard, fields, blocks=1, batch_size=2), key=lambda r: r["key"])
    np.testing.assert_equal(
        {name: [row[name] for row in rows] for name in fields},
        {name: list(column) for name, column in expected.items()},
    )


def test_a_subset_of_examples_gives_just_its_samples(cluster, tmp_path):
    shard = tfrecord_shard(tmp_path / "a.tfrecord", [{"cls": n} for n in range(9)])
    subset = sl.Dataset(shard).select([8, 1, 4])
    assert numbers(cluster("read", subset, NUMBER, blocks=2)) == [1, 4, 8]


def test_shards_without_samples_give_no_rows(cluster, shards_of):
    assert cluster("read", shards_of(0, 0), NUMBER) == []


def test_a_limit_gives_that_many_rows(cluster, shards_of):
    assert len(set(numbers(cluster("read", shards_of(9, 9), NUMBER, blocks=2, limit=4)))) == 4


def test_count_is_exact_with_and_without_skipping(cluster, shards_of):
    assert cluster("count", shards_of(7, 3), NUMBER) == 10
    assert cluster("count", shards_of(7, 4, bad={2}), NUMBER, on_error="skip") == 10


def test_counting_indexed_data_decodes_nothing(cluster, tmp_path):
    assert cluster("count", numbered_shards(tmp_path, [7, 4], bad={2}), NUMBER) == 11


def test_skipping_repeats_nothing_even_where_a_batch_or_task_is_all_bad(cluster, shards_of):
    shards = shards_of(5, 5, 5, bad={0, 1, 5, 6, 7, 8, 9, 14})
    fields = {**NUMBER, "key": sl.Key()}
    rows = cluster("read", shards, fields, on_error="skip", blocks=3, batch_size=2)
    assert numbers(rows) == [2, 3, 4, 10, 11, 12, 13]
    assert all(int(row["key"]) == row["n"] for row in rows)


def test_a_bad_sample_raises_with_its_key(cluster, shards_of):
    with pytest.raises(sl.DataError) as caught:
        cluster("read", shards_of(4, 4, bad={6}), NUMBER, blocks=2)
    assert caught.value.key == "000006"


def test_a_shard_that_is_cut_short_fails_even_a_count(cluster, tmp_path):
    [shard] = numbered_shards(tmp_path, [5])
    write(shard, shard.read_bytes()[:2600])
    with pytest.raises(sl.DataError):
        cluster("count", shard, NUMBER)
    assert numbers(cluster("read", shard, NUMBER, on_error="skip", blocks=2))[:2] == [0, 1]


def test_a_shard_that_changes_after_planning_is_refused(cluster, tmp_path):
    [shard] = numbered_shards(tmp_path, [5])
    [other] = numbered_shards(tmp_path / "other", [4])
    with pytest.raises(sl.DataError, match="differ from those that the driver saw"):
        cluster("read", shard, NUMBER, blocks=1, replacement=other)


@pytest.mark.parametrize("cpus", [0.5, 1, 2])
def test_a_task_has_a_thread_for_each_of_its_cpus(cluster, tmp_path, cpus):
    shards = photo_shards(tmp_path, [16], ballast=1 << 20)
    _, [worker] = cluster("served", "read", shards, NUMBER, index=False, cpus=cpus, hold=1)
    assert worker["threads"] == max(1, cpus)


def test_reading_gives_each_sample_once_though_a_worker_is_killed(cluster, tmp_path):
    shards = photo_shards(tmp_path, [32] * 3, ballast=1 << 19)
    fields = {**NUMBER, "image": sl.Image("jpg", size=256, crop=sl.RandomResizedCrop())}
    options = {"index": False, "blocks": 3, "batch_size": 2}
    rows, workers = cluster("served", "read", shards, fields, hold=2, kill=True, **options)
    assert len({worker["node"] for worker in workers}) == 2
    assert numbers(rows) == list(range(96))
    np.testing.assert_array_equal(images(rows), images(cluster("read", shards, fields, **options)))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"sources": "pipe:true"}, ValueError, "only files and URLs"),
        ({"sources": io.BytesIO()}, ValueError, "only files and URLs"),
        ({"fields": {"meta": sl.Json("json")}}, TypeError, "sl.Text"),
        ({"fields": {"x": sl.Float("cls", dtype="bfloat16")}}, TypeError, "no bfloat16"),
        ({"on_error": "replace"}, ValueError, "on_error"),
        ({"batch_size": 0}, ValueError, "batch_size"),
    ],
)
def test_the_source_refuses_what_cannot_work(cluster, tmp_path, change, error, words):
    with pytest.raises(error, match=words):
        cluster("read", **{"sources": numbered_shards(tmp_path, [1]), "fields": NUMBER} | change)


def test_ragged_and_applied_fields_are_columns(cluster, tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"ids": b"1 2 3"}, {"ids": b"4"}])
    # A function that the workers can import.
    fields = {"ids": sl.Int("ids", ragged=True), "drawn": sl.Text("ids", apply=operator.ne)}
    rows = cluster("read", shard, fields, blocks=1)
    assert sorted((list(row["ids"]), row["drawn"]) for row in rows) == [([1, 2, 3], 1), ([4], 1)]


# Transforming


def written(folder):
    return {path.relative_to(folder): path.read_bytes() for path in files_in(folder)}


@pytest.mark.parametrize("name", ["", "part-%03d.tfrecord", "%d.tar.zst"])
def test_transform_writes_and_reports_what_one_machine_does(cluster, tmp_path, name):
    shards = photo_shards(tmp_path / "in", [5, 1, 0, 7])
    fields = {"npy": CROP, "jpg": sl.Image("jpg", size=32, crop=sl.RandomResizedCrop())}
    destination, options = f"{tmp_path}/out/{name}", {"seed": 3, "quality": 70}
    expected = sl.transform(shards, destination, fields, **options)
    (tmp_path / "out").rename(tmp_path / "expected")
    assert cluster("transform", shards, destination, fields, **options) == expected
    assert len(written(tmp_path / "out")) == 4
    assert written(tmp_path / "out") == written(tmp_path / "expected")


def test_transform_optimizes_jpegs_as_one_machine_does(cluster, tmp_path):
    shards = photo_shards(tmp_path / "in", [3, 2])
    sl.transform(shards, f"{tmp_path}/plain/")
    sl.transform(shards, f"{tmp_path}/expected/", optimize_jpeg=True)
    cluster("transform", shards, f"{tmp_path}/out/", optimize_jpeg=True)
    assert written(tmp_path / "out") == written(tmp_path / "expected")
    plain, out = (
        [sample["jpg"] for sample in sl.read_tar(f"{tmp_path}/{name}/*.tar")]
        for name in ("plain", "out")
    )
    assert len(out) == 5
    assert out != plain


def test_transform_begins_a_killed_workers_shard_again(cluster, tmp_path):
    shards = photo_shards(tmp_path / "in", [32] * 3, ballast=1 << 19)
    arguments = "transform", shards, f"{tmp_path}/out/", {"npy": CROP}
    result, workers = cluster("served", *arguments, hold=2, kill=True)
    assert len({worker["node"] for worker in workers}) == 2
    assert (result["samples"], len(result["written"])) == (96, 3)
    sl.transform(shards, f"{tmp_path}/expected/", {"npy": CROP})
    assert written(tmp_path / "out") == written(tmp_path / "expected")


def test_without_retries_a_killed_worker_fails_the_run_and_leaves_no_shard(cluster, tmp_path):
    shards = photo_shards(tmp_path / "in", [32], ballast=1 << 19)
    arguments = "transform", shards, f"{tmp_path}/out/", {"npy": CROP}
    with pytest.raises(RuntimeError, match="WorkerCrashedError"):
        cluster("served", *arguments, hold=1, kill=True, max_retries=0)
    assert not (tmp_path / "out" / shards[0].name).exists()


def test_transform_begins_a_shard_again_after_an_outage(cluster, tmp_path):
    shards = numbered_shards(tmp_path / "in", [3])
    arguments, options = ("transform", shards, f"{tmp_path}/out/"), {"outages": 1, "retries": 0}
    with pytest.raises(sl.ReadError):
        cluster("served", *arguments, max_retries=0, **options)
    result, _ = cluster("served", *arguments, **options)
    assert result["samples"] == 3


def test_transform_raises_at_corruption_and_then_does_only_what_is_unfinished(cluster, tmp_path):
    shards, out = numbered_shards(tmp_path / "in", [3, 3, 3], bad={4}), f"{tmp_path}/out/"
    fields = {"npy": sl.Int("cls")}
    first = cluster("transform", shards[::2], out, fields)
    with pytest.raises(sl.DataError) as caught:
        cluster("transform", shards, out, fields)
    assert caught.value.key == "000004"
    with pytest.raises(FileNotFoundError, match="has not finished"):
        sl.Dataset(f"{out}*.tar")
    second = cluster("transform", shards, out, fields, on_error="skip")
    assert [fault["key"] for fault in second.pop("skipped_samples")] == ["000004"]
    assert second == {
        "samples": 2,
        "skipped": 1,
        "written": [f"{out}shard-1.tar"],
        "kept": first["written"],
    }
    assert len(sl.Dataset(f"{out}*.tar")) == 8


def test_limits_and_names_are_judged_for_the_whole(cluster, tmp_path):
    shards = numbered_shards(tmp_path / "in", [1200], bad=set(range(1050, 1160)))
    options = {"shards": 4, "on_error": "skip"}
    done = cluster("transform", shards, f"{tmp_path}/a/", {"cls": sl.Int("cls")}, **options)
    assert done["samples"] == 1090
    with pytest.raises(ValueError, match="'clss'"):
        cluster("transform", shards, f"{tmp_path}/b/", {"n": sl.Int("clss", default=0)}, shards=2)


def test_an_error_stops_the_other_tasks(cluster, tmp_path):
    [good] = photo_shards(tmp_path / "in", [32], ballast=1 << 19)
    bad = write(tmp_path / "in" / "bad.tar", good.read_bytes().replace(b"\xff\xd8\xff", b"bad", 1))
    arguments = "transform_until_idle", [good, bad], f"{tmp_path}/out/", {"npy": CROP}
    # No third worker comes, so the good shard's download would never end.
    with pytest.raises(sl.DataError):
        cluster("served", *arguments, hold=3, timeout=TIMEOUT)
    assert names_beside_marker(tmp_path / "out") == []


def test_the_driver_survives_errors_that_meet_tasks_as_they_end(cluster, tmp_path):
    shards, fields = numbered_shards(tmp_path / "in", [1] * 8, bad={1}), {"npy": sl.Int("cls")}
    for attempt in range(5):
        with pytest.raises(sl.DataError):
            cluster("transform_until_idle", shards, f"{tmp_path}/{attempt}/", fields)


@pytest.mark.parametrize("overwrite", [None, True, False])
def test_transform_indexes_all_its_outputs_as_one_machine_does(cluster, tmp_path, overwrite):
    shards = numbered_shards(tmp_path / "in", [3, 1, 2, 4, 1, 2])
    sl.transform(shards, f"{tmp_path}/expected/", index=True)
    options = {"index": True, "overwrite": overwrite}
    assert cluster("transform", iter(shards), f"{tmp_path}/out/", **options)["samples"] == 13
    out, expected = written(tmp_path / "out"), written(tmp_path / "expected")
    assert out.keys() == expected.keys()
    manifest = out[Path("shardline-manifest.json")].decode()
    assert all(shard.name in manifest for shard in shards)


def test_overwriting_some_of_a_folder_leaves_none_with_the_old_options(cluster, tmp_path):
    shards, out = numbered_shards(tmp_path / "in", [2, 2, 2]), tmp_path / "out"
    sl.transform(shards, f"{out}/")
    cluster("transform", shards[:2], f"{out}/", NUMBER, overwrite=True)
    assert [path.name for path in files_in(out)] == ["shard-0.tar", "shard-1.tar"]


def test_relative_paths_are_the_drivers(cluster, tmp_path):
    numbered_shards(tmp_path / "in", [2, 3])
    assert cluster("transform", "in/*.tar", "out/", folder=tmp_path)["samples"] == 5
    assert len(list(sl.read_tar(f"{tmp_path}/out/*.tar"))) == 5


@pytest.mark.parametrize(("name", "options"), [("a.tar", {}), ("%d.tar", {"max_samples": 2})])
def test_transform_refuses_what_cannot_be_split_by_shard(cluster, tmp_path, name, options):
    shards = numbered_shards(tmp_path / "in", [2, 3], compress=gzip.compress)
    with pytest.raises(ValueError, match="folder"):
        cluster("transform", shards, tmp_path / "out" / name, **options)
    assert not written(tmp_path / "out")


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"shards": 5, "shuffle": True, "where": [(sl.Int("cls"), ">", 9)]},
        {"shards": 7},
        {"max_samples": 40},
        {"max_bytes": 40_000, "shuffle": True, "map": dict},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_plan_has_the_bytes_and_the_report_of_one_machine(cluster, tmp_path, options):
    data = sl.Dataset(numbered_shards(tmp_path / "in", [90, 90], bad=[17, 101]))[3:]
    options = options | {"index": True, "on_error": "skip", "fields": {"cls": sl.Int("cls")}}
    here = sl.transform(data, tmp_path / "out/%02d.tar", **options)
    (tmp_path / "out").rename(tmp_path / "here")
    assert cluster("transform", data, tmp_path / "out/%02d.tar", **options) == here
    assert sorted(own["key"] for own in here["skipped_samples"]) == ["000017", "000101"]
    for number in (1, -1):
        os.remove(here["written"][number])
    again = cluster("transform", data, tmp_path / "out/%02d.tar", **options)
    assert again["written"] == [here["written"][1], here["written"][-1]]
    for name in map(os.path.basename, here["written"]):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()
    assert main(["verify", "-q", str(tmp_path / "out")]) == 0


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_even_shards_are_cut_again_when_more_samples_are_left_out(cluster, tmp_path):
    options = {"fields": {"cls": sl.Int("cls")}, "shards": 3, "on_error": "skip", "max_errors": 1.0}
    name, early = tmp_path / "out/%d.tar", [*range(0, 60, 4)]
    for late in [], [*range(70, 90)]:
        shards = numbered_shards(tmp_path / "in", [90], bad=early + late)
        done = cluster("transform", shards, name, **options)
        counts = [len(tar_samples(Path(own))) for own in done["written"]]
        assert counts == ([19, 18, 18] if late else [25] * 3)
        os.remove(done["written"][-1])


def test_the_example_prepares_a_messy_folder_in_s3_though_it_is_killed(cluster, tmp_path):
    if not WEED:
        pytest.skip(f"SeaweedFS is not installed: {GET_WEED}")
    for n in range(120):
        photo = jpeg(20, 30, seed=n % 110)[: 300 if n == 11 else None]
        score = b'{"score": %f}' % (0.1 if n % 10 == 0 else 0.9)
        write(tmp_path / f"{['cat', 'dog'][n // 60]}/{n:03}.{'JPEG' if n % 7 else 'jpg'}", photo)
        if n != 12:
            write(
                tmp_path / f"{['cat', 'dog'][n // 60]}/{n:03}.json", score[: 4 if n == 13 else None]
            )
    example = Path(__file__).parents[2] / "examples" / "prepare.py"
    arguments = [example, tmp_path, "s3://bucket/clean/", "--shards", "12"]
    first, (status, output, objects) = cluster(
        "killed_and_run_again", arguments, "clean/train-0006.tar"
    )
    finished = {key: data for key, data in first[2].items() if key.endswith(".tar")}
    assert (first[0], 0 < len(finished) < 12) == (-9, True), first[1]
    assert (status, "no faults" in output) == (0, True), output
    assert f"{len(finished)} shards kept, {12 - len(finished)} written" in output
    assert finished.items() <= objects.items()
    assert [sum("unfinished" in key for key in own) for own in (first[2], objects)] == [1, 0]
    numbers = []
    for name, count in [("train", 12), ("val", 3)]:
        shards = [tar_samples(objects[f"clean/{name}-{n:04}.tar"]) for n in range(count)]
        assert max(map(len, shards)) - min(map(len, shards)) <= 1
        assert sum(len({own["cls"] for own in shard.values()}) == 2 for shard in shards) > count / 2
        numbers += [int(key[4:]) for shard in shards for key in shard]
    assert sorted(numbers) == [n for n in range(110) if n % 10 and n not in (11, 12, 13)]


def test_the_manuals_code_runs(cluster, tmp_path):
    for n, path in enumerate(photo_shards(tmp_path, [2, 3])):
        write(tmp_path / f"shared/train-{n}.tar", path.read_bytes())
    with documented("ray.md") as page:
        shape = cluster("run_blocks", tmp_path, page.take("python"), page.take("python"))
    assert shape == (5, 224, 224, 3)
    assert len(sl.Dataset(f"{tmp_path}/shared/cropped/*.tar")) == 5


def test_source_that_is_no_shard_is_skipped_unless_all_are(cluster, tmp_path):
    shards = [*photo_shards(tmp_path, [2]), write(tmp_path / "b.tar", b"<html>Log in</html>")]
    report = cluster("transform", shards, f"{tmp_path}/out/", on_error="skip")
    assert (report["samples"], report["skipped"]) == (2, 1)
    with pytest.raises(sl.DataError, match="nothing is written"):
        cluster("transform", shards[1:], f"{tmp_path}/none/", on_error="skip")
