"""A file object has one position, which the loops that read it must not share."""

import io
import itertools

import pytest
import shardline as sl
from builders import numbered_record, run_code, write
from loops import flat, numbers

COUNT = 20_000  # several reads' worth
RECORDS = b"".join(map(numbered_record, range(COUNT)))
FIELDS = {"n": sl.Int("cls")}


class OneShot(io.BytesIO):
    def seekable(self):
        return False


def test_two_loops_at_once_each_get_every_sample():
    loader = sl.Loader(io.BytesIO(RECORDS), FIELDS, batch_size=500)
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert flat(numbers(first)) == flat(numbers(second)) == list(range(COUNT))


def test_spares_for_skipping_do_not_need_a_second_pass():
    loader = sl.Loader(
        OneShot(RECORDS), FIELDS, batch_size=COUNT // 4, steps_per_epoch=4, on_error="skip"
    )
    assert flat(numbers(loader)) == list(range(COUNT))
    with pytest.raises(sl.ReadError, match="only once"):
        list(itertools.islice(loader, 1))


@pytest.mark.parametrize("source", ["open(sys.argv[1], 'rb')", "'-'"])
def test_a_forked_child_is_refused_what_it_would_share(tmp_path, source):
    code = f"""
        import os, sys, shardline as sl
        loader = sl.Loader({source}, {{"n": sl.Int("cls")}}, batch_size=500)
        if os.fork() == 0:
            try:
                list(loader)
            except sl.ReadError as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
        print(sum(len(batch["n"]) for batch in loader))
    """
    output = run_code(code, write(tmp_path / "a", RECORDS), stdin=RECORDS)
    assert output.split() == ["True", str(COUNT)]
