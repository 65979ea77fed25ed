"""Copies of a prepared DataLoader, and crops that only torchvision can make."""

import copy
import pickle

import PIL.Image
import pytest
import shardline as sl
import torch
from accelerate.data_loader import prepare_data_loader
from shardline.torch import DataLoader, compile_transform
from torchvision import datasets
from torchvision import transforms as T


@pytest.fixture(params=[[], [torch.neg]], ids=["native", "workers"])
def prepared(request, tmp_path):
    for label in range(4):
        (tmp_path / str(label)).mkdir()
        PIL.Image.new("RGB", (12, 12)).save(tmp_path / str(label) / "a.png")
    steps = [T.CenterCrop(8), T.ToTensor(), *request.param]
    data = datasets.ImageFolder(tmp_path, T.Compose(steps))
    return prepare_data_loader(DataLoader(data, 2))


def test_a_copy_of_the_data_set_leaves_the_loader_as_it_is(prepared):
    other = copy.copy(prepared.dataset)
    other.transform = T.Compose([T.CenterCrop(3), T.ToTensor()])
    assert other[0][0].shape == (3, 3, 3)
    assert [images.shape for images, _ in prepared] == [(2, 3, 8, 8)] * 2
    assert len(prepared.dataset + other) == 8


def test_a_prepared_loader_can_be_cloned(prepared):
    assert [labels.tolist() for _, labels in copy.deepcopy(prepared)] == [[0, 1], [2, 3]]
    assert pickle.loads(pickle.dumps(prepared.dataset))[3][1] == 3


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_a_crop_that_mirrors_its_own_padding_is_refused(mode):
    crop = T.RandomCrop(9, padding=1, pad_if_needed=True, padding_mode=mode)
    with pytest.raises(ValueError, match="mirrors its own padding"):
        sl.Image.from_transform("jpg", T.Compose([crop, T.ToTensor()]))


def test_too_small_an_image_gets_torchvisions_error():
    transform = compile_transform(T.Compose([T.RandomCrop(9), T.ToTensor()]))
    with pytest.raises(ValueError, match="Required crop size"):
        transform(PIL.Image.new("RGB", (4, 4)))
