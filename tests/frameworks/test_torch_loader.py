"""shardline.torch.Loader: tensors, page-locked memory, and copies to a device."""

import collections
import contextlib
import dataclasses
import gzip
import itertools
import pickle
import types
import weakref

import numpy as np
import pytest
import shardline as sl
import shardline.torch
import torch
from builders import jpeg, npy, numbered_shards, run_code, tar_shard
from loops import NUMBER, numbers


@pytest.fixture
def shards(tmp_path):
    return numbered_shards(tmp_path, [50, 3, 41])


@pytest.mark.parametrize("device", [None, "cpu"])
def test_arrays_become_tensors_and_lists_stay(tmp_path, device):
    samples = [
        {"jpg": jpeg(20 + n, 30), "npy": npy(np.full(2, n, "u2")), "json": b'{"a": [%d]}' % n}
        for n in range(3)
    ]
    fields = {
        "image": sl.Image("jpg", size=8, dtype="float16", layout="CHW"),
        "whole": sl.Image("jpg"),
        "array": sl.Array("npy"),
        "json": sl.Json("json"),
        "key": sl.Key(),
    }
    arguments = tar_shard(tmp_path / "a.tar", samples), fields, 4
    [expected] = sl.Loader(*arguments, last="pad")
    [batch] = shardline.torch.Loader(*arguments, last="pad", device=device)
    assert list(batch) == list(expected)
    for name in ("image", "array", "__mask__"):
        np.testing.assert_array_equal(batch[name].numpy(), expected[name], strict=True)
    for tensor, array in zip(batch["whole"], expected["whole"], strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    assert (batch["json"], batch["key"]) == (expected["json"], expected["key"])


@pytest.mark.parametrize("device", [None, "meta"])
def test_ragged_and_applied_columns_become_tensors(shards, device):
    fields = {
        "ids": sl.Int("cls", ragged=True, dtype="int32"),
        "texts": sl.Text("cls", ragged=True),
        "tokens": sl.Text("cls", apply=lambda text, _: torch.full([3], int(text))),
    }
    batch = next(iter(shardline.torch.Loader(shards, fields, 2, device=device)))
    tensors = [*batch["ids"], batch["texts"][1], batch["tokens"]]
    assert [tuple(tensor.shape) for tensor in tensors] == [(2,), (3,), (3,), (2, 3)]
    assert {tensor.device.type for tensor in tensors} == {device or "cpu"}


@pytest.mark.parametrize("device", [None, "meta"])
def test_map_is_given_tensors_and_its_result_goes_to_the_device(shards, device):
    pair = collections.namedtuple("pair", ["inputs", "target"])

    def split(batch):
        return pair(collections.UserDict(x=batch["n"].float()), batch["n"].numpy()[::-1])

    inputs, target = next(iter(shardline.torch.Loader(shards, NUMBER, 2, map=split, device=device)))
    assert (inputs["x"].dtype, target.dtype) == (torch.float32, torch.int64)
    assert inputs["x"].device.type == target.device.type == (device or "cpu")


def test_tensors_in_a_dataclass_go_to_the_device(shards):
    holder = dataclasses.make_dataclass("holder", ["n"], frozen=True)
    loader = shardline.torch.Loader(shards, NUMBER, 2, map=lambda b: holder(**b), device="meta")
    assert next(iter(loader)).n.device.type == "meta"


def test_a_view_of_a_tensor_keeps_the_loaders_own_buffer(shards):
    loader = shardline.torch.Loader(shards, NUMBER, 2, threads=1)
    views = [batch["n"][1:] for batch in loader]
    assert torch.cat(views).tolist() == list(range(1, 94, 2))
    assert loader.stats()["buffers_allocated"] >= len(views)


def test_buffers_are_reused_once_their_tensors_are_gone(shards):
    loader = shardline.torch.Loader(shards, NUMBER, 1, threads=1)
    assert len(numbers(loader)) == 94
    assert loader.stats()["buffers_allocated"] < 20


def test_bfloat16_is_torchs_rounding_of_float32_and_needs_no_ml_dtypes(tmp_path):
    code = """
        import sys

        sys.modules["ml_dtypes"] = None
        import torch
        import shardline as sl
        import shardline.torch

        def fields(dtype):
            return {
                "crop": sl.Image("jpg", size=8, dtype=dtype),
                "whole": sl.Image("jpg", dtype=dtype),
                "packed": sl.Packed("bin", "uint8", 3, dtype=dtype, scale=0.37),
                "absent": sl.Float("txt", dtype=dtype, default=0.3),
            }

        [narrow] = shardline.torch.Loader(sys.argv[1], fields(torch.bfloat16), 1)
        [wide] = shardline.torch.Loader(sys.argv[1], fields("float32"), 1)
        for name in wide:
            torch.testing.assert_close(narrow[name][0], wide[name][0].bfloat16(), rtol=0, atol=0)
    """
    run_code(code, tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(20, 30), "bin": b"abc"}]))


@pytest.mark.parametrize(
    ("options", "error"), [({"device": "gpu"}, ValueError), ({"pin_memory": "yes"}, TypeError)]
)
def test_wrong_options_raise_at_construction(shards, options, error):
    with pytest.raises(error, match=next(iter(options))):
        shardline.torch.Loader(shards, NUMBER, 4, **options)


def test_a_pickled_loader_keeps_its_device_and_position(shards):
    loader = shardline.torch.Loader(shards, NUMBER, 40, device="meta")
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert copy.state_dict() == loader.state_dict()
    assert next(iter(copy))["n"].is_meta


def test_pinning_without_cuda_warns_and_carries_on(shards, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loader = shardline.torch.Loader(shards, NUMBER, 50, pin_memory=True)
    with pytest.warns(UserWarning, match="not pinned"):
        assert numbers(loader) == [list(range(50)), list(range(50, 94))]


# The look-ahead of device=


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["indexed", "streamed"])
@pytest.mark.parametrize("count", [12, 14])
def test_the_state_counts_only_batches_received(tmp_path, compress, count):
    arguments = numbered_shards(tmp_path, [count], compress=compress), NUMBER, 4

    def history(loader):
        return [(batch["n"].tolist(), loader.state_dict()) for _ in range(2) for batch in loader]

    ahead = shardline.torch.Loader(*arguments, shuffle=True, device="cpu")
    assert history(ahead) == history(sl.Loader(*arguments, shuffle=True))


def test_looking_ahead_does_not_make_a_peek_a_break(shards):
    loader = shardline.torch.Loader(shards, NUMBER, 10, shuffle=True, device="cpu")
    reference = sl.Loader(shards, NUMBER, 10, shuffle=True)
    next(iter(loader))
    assert numbers(itertools.islice(loader, 2)) == numbers(reference)[:2]
    assert numbers(loader) == numbers(reference)


def test_an_error_comes_after_the_batch_before_it(tmp_path):
    shards = numbered_shards(tmp_path, [8], bad=[5])
    batches = iter(shardline.torch.Loader(shards, NUMBER, 2, device="cpu"))
    assert numbers(itertools.islice(batches, 2)) == [[0, 1], [2, 3]]
    with pytest.raises(sl.DataError):
        next(batches)


# A simulated GPU


class LazyStream:
    """Does its copies as late as CUDA may, from bare addresses that keep nothing alive."""

    device = torch.device("cuda", 1)

    def __init__(self):
        self.copies, self.done, self.sources_dropped_early = [], 0, 0

    def copy(self, source):
        target = torch.full_like(source, -1)
        interface = types.SimpleNamespace(__array_interface__=source.numpy().__array_interface__)
        self.copies.append((target.numpy(), np.asarray(interface), weakref.ref(source)))
        return target

    def synchronize(self, count=None):
        for target, source, tensor in self.copies[self.done : count]:
            target[...] = source
            self.done += 1
            self.sources_dropped_early += tensor() is None

    def record_event(self):
        count = len(self.copies)
        return types.SimpleNamespace(
            query=lambda: self.done >= count, synchronize=lambda: self.synchronize(count)
        )


@pytest.fixture
def gpu(monkeypatch):
    gpu = types.SimpleNamespace(main=LazyStream(), side=LazyStream(), pinned=[], recorded=[])
    streams, empty = [gpu.main], torch.empty

    @contextlib.contextmanager
    def use(stream):
        streams.append(stream)
        yield
        streams.pop()

    def pinnable_empty(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        if pin_memory:
            gpu.pinned.append(tensor)
        return tensor

    def record_stream(tensor, stream):
        gpu.recorded.append((tensor.data_ptr(), stream))

    monkeypatch.setattr(torch, "empty", pinnable_empty)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: streams[-1].copy(tensor))
    monkeypatch.setattr(torch.Tensor, "record_stream", record_stream)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: streams[-1])
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: gpu.side)
    monkeypatch.setattr(torch.cuda, "stream", use)
    return gpu


def test_simulated_batches_are_decoded_into_pinned_memory(shards, gpu):
    addresses = {
        batch["n"].data_ptr()
        for batch in shardline.torch.Loader(shards, NUMBER, 4, pin_memory=True)
    }
    assert addresses
    assert addresses <= {tensor.data_ptr() for tensor in gpu.pinned}


def test_simulated_copies_run_one_batch_ahead_on_a_side_stream(shards, gpu):
    for step, batch in enumerate(
        shardline.torch.Loader(shards, NUMBER, 1, device="cuda", threads=1)
    ):
        assert batch["n"].tolist() == [step]
        assert (gpu.side.done, len(gpu.side.copies)) == (step + 1, min(step + 2, 94))
        assert gpu.recorded[step:] == [(batch["n"].data_ptr(), gpu.main)]
    assert step == 93
    assert 0 < len(gpu.pinned) < 20
    assert not gpu.main.copies
    assert gpu.side.sources_dropped_early == 0


def test_simulated_copy_in_flight_is_waited_for_at_a_break(shards, gpu):
    for _ in shardline.torch.Loader(shards, NUMBER, 1, device="cuda", threads=1):
        break
    assert (gpu.side.done, gpu.side.sources_dropped_early) == (2, 0)


def test_simulated_copies_by_the_user_hold_pinned_memory_until_they_are_done(shards, gpu):
    loader = shardline.torch.Loader(shards, NUMBER, 2, pin_memory=True, threads=1)
    copies = []
    for _ in range(4):
        for batch in loader:
            copies.append(batch["n"][1:].to("cuda", non_blocking=True))
            if len(copies) % 10 == 0:
                gpu.main.synchronize()
    gpu.main.synchronize()
    assert torch.cat(copies).tolist() == list(range(1, 94, 2)) * 4
    assert len(gpu.pinned) < len(copies) * 2 // 3


# A real one

if torch.cuda.is_available():

    @pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}])
    def test_cuda_batches_are_intact_while_the_gpu_lags(shards, options):
        copies = []
        for batch in shardline.torch.Loader(shards, NUMBER, 1, **options):
            assert batch["n"].is_cuda if "device" in options else batch["n"].is_pinned()
            torch.cuda._sleep(10_000_000)
            copies.append(batch["n"].to("cuda", non_blocking=True).clone())
        assert torch.cat(copies).tolist() == list(range(94))
