"""The Hugging Face Hub: its limit on resolves, its kinds of URL, and its tokens."""

import collections
import time

import pytest
import shardline as sl
from builders import run_code, write

from . import faults
from .data import SMALL, SMALL_SAMPLES, loader, noisy_shards, of_batches, of_samples, read, upload
from .keys import TOKEN, authorizations, require, set_variables
from .server import KIB, Reply, Server
from .test_sources import names_read, put_named
from .token_services import OAuth

any_url = pytest.mark.parametrize("store", ["hf", "hf-url", "hf-bucket"], indirect=True)


@pytest.fixture
def hub(store_of):
    return store_of("hf")


def resolves_of_shards(hub):
    return sorted(collections.Counter(p for p in hub.resolves if p.endswith(".tar")).values())


# Resolves


@any_url
@pytest.mark.parametrize("options", [{"shuffle": "global"}, {"index": False}], ids=str)
@pytest.mark.parametrize("shards", [2, 6])
def test_each_shard_is_resolved_once_an_hour(store, tmp_path, options, shards):
    paths = noisy_shards(tmp_path, shards, 24, 9 * KIB)
    options = options | {"read_ahead": 200 * KIB, "retries": 0}
    remote = loader(upload(store, tmp_path), **options, **store.options)
    local = loader(paths, **options)
    assert list(of_batches(remote)) == list(of_batches(local))
    assert resolves_of_shards(store.front) == [1] * shards
    store.front.signature = "an hour later"
    for _ in range(2):
        assert list(of_batches(remote)) == list(of_batches(local))
    assert resolves_of_shards(store.front) == [2] * shards


@pytest.mark.parametrize("in_git", [(), ".tar"], ids=["cdn", "git"])
def test_token_goes_to_the_hub_alone(hub, in_git):
    require(hub.front, f"Bearer {TOKEN}")
    hub.front.in_git = in_git
    options = hub.storage_options | {"token": TOKEN}
    assert read(hub.put("a.tar", SMALL), "dataset", storage_options=options) == SMALL_SAMPLES
    assert resolves_of_shards(hub.front) == [1]
    assert authorizations(hub.back) == (set() if in_git else {None})


def test_fault_of_the_cdn_costs_no_resolve(hub):
    data = sl.Dataset(hub.put("a.tar", SMALL), **hub.options)
    hub.back.inject(faults.status(503), times=2)
    assert list(of_samples(data)) == SMALL_SAMPLES
    assert resolves_of_shards(hub.front) == [1]


def test_mirror_that_leads_to_the_hub_is_resolved_to_the_end(store_of, start):
    hub, mirror = store_of("hf-url"), start(Server())
    mirror.inject(faults.redirect(hub.front.url, 308), when=lambda request: True)
    url = hub.put("a.tar", SMALL).replace(hub.front.url, mirror.url)
    assert read(url, "dataset") == SMALL_SAMPLES
    assert resolves_of_shards(hub.front) == [1]


def test_mirror_that_sends_files_itself_and_cannot_list(server):
    urls = [server.put(f"owner/name/resolve/main/{n}.tar", SMALL) for n in range(6)]
    assert read(urls, "dataset") == SMALL_SAMPLES * 6


def test_cdn_that_wants_each_range_signed(hub):
    is_signed = hub.back.admits
    hub.back.admits = lambda r: is_signed(r) and r.query.get("Range") == r.headers["Range"]
    assert read(hub.put("a.tar", SMALL), "dataset", retries=0, **hub.options) == SMALL_SAMPLES
    assert [request.status for request in hub.back.log].count(403) == 1


def test_rate_limit_is_waited_out(hub, caplog):
    hub.front.inject(faults.status(429, {"RateLimit": '"resolvers";r=0;t=1'}), times=1)
    with caplog.at_level("DEBUG", "shardline"):
        assert read(hub.put("a.tar", SMALL), **hub.options) == SMALL_SAMPLES
    assert "429 Too Many Requests; retry 1 of 10 in 1.0s" in caplog.text


# Names


@pytest.mark.parametrize(
    ("url", "folder"),
    [
        ("datasets/owner/name@v1.0", "datasets/owner/name/v1.0"),
        ("datasets/owner/name@refs%2Fpr%2F1", "datasets/owner/name/refs/pr/1"),
        ("datasets/owner/name@refs/pr/12", "datasets/owner/name/refs/pr/12"),
        (
            "datasets/owner/name@refs/convert/parquet/x",
            "datasets/owner/name/refs/convert/parquet/x",
        ),
        ("datasets/owner/name@refs/pr/x", "datasets/owner/name/refs/pr/x"),
        ("datasets/owner/name/x@refs/pr/1", "datasets/owner/name/main/x@refs/pr/1"),
        ("owner/name", "owner/name/main"),
        ("owner/name@abc123", "owner/name/abc123"),
        ("models/owner/name@refs/pr/1", "owner/name/refs/pr/1"),
        ("buckets/owner/name", "buckets/owner/name"),
        ("buckets/owner/name/x y", "buckets/owner/name/x y"),
    ],
)
def test_revisions_models_and_buckets(hub, url, folder):
    put_named(hub.front, "datasets/owner/name/main/a.tar", path := f"{folder}/a.tar")
    assert names_read(f"hf://{url}/{{a,*}}.tar", **hub.options) == [path, path]


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", ["datasets/o/n@refs/convert/parquet/x", "o/n@refs/pr/3", "buckets/o/n/x"]
)
def test_file_is_asked_for_where_huggingface_hub_asks(hub, folder, monkeypatch):
    huggingface_hub = pytest.importorskip("huggingface_hub")
    # It may have been imported before the environment was set.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    files = huggingface_hub.HfFileSystem(endpoint=hub.front.url, token=False)
    files._repo_and_revision_exist = files._bucket_exists = lambda *_: (True, None)
    with pytest.raises(FileNotFoundError):
        read(f"hf://{folder}/a b.tar", **hub.options)
    assert hub.front.url + hub.front.log[0].target == files.url(f"{folder}/a b.tar")


def test_bucket_has_no_revision(hub):
    with pytest.raises(ValueError, match="no revisions"):
        read("hf://buckets/owner/name@main/a.tar", **hub.options)


# Tokens


@pytest.mark.parametrize(
    ("token", "sent"), [(True, f"Bearer {TOKEN}"), (False, None), ("anon", None)], ids=str
)
@pytest.mark.parametrize("disabled", ["0", "1"])
def test_token_as_a_flag(hub, monkeypatch, token, sent, disabled):
    set_variables(monkeypatch, HF_TOKEN=TOKEN, HF_HUB_DISABLE_IMPLICIT_TOKEN=disabled)
    url = hub.put("a.tar", SMALL)
    assert read(url, storage_options=hub.storage_options | {"token": token}) == SMALL_SAMPLES
    assert authorizations(hub.front) == {sent}
    read(url, **hub.options)
    assert authorizations(hub.front) == {None if disabled == "1" else f"Bearer {TOKEN}"}


def test_token_that_is_required_and_not_found(hub):
    with pytest.raises(ValueError, match="HF_TOKEN"):
        read(hub.put("a.tar", SMALL), storage_options=hub.storage_options | {"token": True})
    assert hub.front.log == []


@pytest.mark.parametrize("moved", [False, True])
def test_saved_token_is_read_again_when_it_is_refused(hub, home, monkeypatch, moved):
    file = home / ("elsewhere" if moved else ".cache/huggingface") / "token"
    if moved:
        set_variables(monkeypatch, HF_HOME="~/elsewhere")
    write(file, b"first\n")
    require(hub.front, "Bearer first")
    data = sl.Dataset(hub.put("a.tar", SMALL), retries=0, **hub.options)
    write(file, b"second\n")
    require(hub.front, "Bearer second")
    hub.front.signature = "an hour later"
    assert list(of_samples(data)) == SMALL_SAMPLES


@pytest.mark.slow
def test_login_that_expires_is_renewed_by_huggingface_hub(hub, start, home, monkeypatch):
    pytest.importorskip("huggingface_hub")
    oauth, folder = start(OAuth()), home / ".cache/huggingface"
    write(folder / "token", b"old")
    login = f"[oauth-me]\nhf_token = old\nrefresh_token = r\nexpires_at = {int(time.time())}\n"
    write(folder / "stored_tokens", login.encode())
    set_variables(monkeypatch, HF_ENDPOINT=oauth.url)
    oauth.inject(lambda *_: Reply(404), when=lambda request: request.path != "/oauth/token")
    require(hub.front, "Bearer hunter2-1")
    code = f"""
        import sys, shardline as sl
        print(len(sl.Dataset(sys.argv[1], **{hub.options})))
    """
    assert run_code(code, hub.put("a.tar", SMALL)).split() == ["12"]
