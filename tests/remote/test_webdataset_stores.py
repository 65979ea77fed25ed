"""shardline.webdataset reads every kind of store, with settings from the environment alone."""

import subprocess

import pytest
import shardline.webdataset as wds
import webdataset
from builders import noise, tar_shard

VARIABLES = {
    "s3": {
        "endpoint": "AWS_ENDPOINT_URL",
        "access_key_id": "AWS_ACCESS_KEY_ID",
        "secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "region": "AWS_REGION",
    },
    "gs": {"endpoint": "STORAGE_EMULATOR_HOST"},
    "az": {"endpoint": "AZURE_STORAGE_ENDPOINT", "account_name": "AZURE_STORAGE_ACCOUNT_NAME"},
    "hf": {"endpoint": "HF_ENDPOINT"},
    "ais": {"endpoint": "AIS_ENDPOINT"},
}


def chained(package, urls, **options):
    return package.WebDataset(urls, shardshuffle=False, **options)


def staged(package, urls, **options):
    return package.DataPipeline(
        package.SimpleShardList(urls), package.tarfile_to_samples(**options)
    )


def contents(samples):
    return [(sample["__key__"], sample["bin"], sample["cls"]) for sample in samples]


@pytest.mark.parametrize("style", [chained, staged])
def test_a_store_gives_what_webdataset_reads_from_the_files(store, style, tmp_path, monkeypatch):
    samples = [{"bin": noise(40_000 + n), "cls": b"%d" % n} for n in range(5)]
    paths = [tar_shard(tmp_path / f"{n}.tar", samples, first=5 * n) for n in range(2)]
    urls = [store.put(path.name, path.read_bytes()) for path in paths]
    for name, value in store.storage_options.items():
        monkeypatch.setenv(VARIABLES[urls[0].partition(":")[0]][name], value)
    monkeypatch.setattr(subprocess, "Popen", None)
    errors = []
    found = list(
        style(wds, [urls[0], urls[0] + "x", urls[1]], handler=lambda e: errors.append(e) or True)
    )
    assert contents(found) == contents(style(webdataset, list(map(str, paths))))
    assert [sample["__url__"] for sample in found[::5]] == urls
    assert [isinstance(error, FileNotFoundError) for error in errors] == [True]
