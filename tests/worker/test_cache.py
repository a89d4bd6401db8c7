"""The workers' disk cache."""

import os

import pytest

from qprune.errors import InputError
from qprune_worker.cache import SMALL_BYTES, DatasetCache
from tests.store.samples import submit

SIZE = SMALL_BYTES + 1
DATA = os.urandom(SIZE)


def get(cache, name, fetched=None):
    def fetch():
        if fetched is not None:
            fetched.append(name)
        return [(10, DATA[10:]), (0, DATA[:10])]

    return cache.get(name, SIZE, fetch)


def test_the_least_recently_used_dataset_goes_and_its_map_stays_valid(tmp_path):
    cache, fetched = DatasetCache(tmp_path, 2 * SIZE), []
    get(cache, "ds_a", fetched)
    evicted = get(cache, "ds_b", fetched)
    os.utime(tmp_path / "ds_a", (1, 1))
    os.utime(tmp_path / "ds_b", (2, 2))
    assert get(cache, "ds_a", fetched)[:] == DATA
    get(cache, "ds_c", fetched)
    assert fetched == ["ds_a", "ds_b", "ds_c"]
    assert {path.name for path in tmp_path.iterdir()} == {"ds_a", "ds_c"}
    assert evicted[:] == DATA


@pytest.mark.parametrize("room", [SIZE - 1, SIZE, 2 * SIZE - 1])
def test_the_limit_holds_while_two_workers_fetch(tmp_path, room):
    cache, used = DatasetCache(tmp_path, room), []

    def fetch(then=None):
        yield 0, DATA[:10]
        if then:
            assert cache.get(then, SIZE, fetch) == DATA
        yield 10, DATA[10:]
        used.append(sum(path.stat().st_size for path in tmp_path.iterdir()))

    assert cache.get("ds_a", SIZE, lambda: fetch(then="ds_b")) == DATA
    assert max(used) <= room


def test_a_file_that_is_evicted_while_it_is_fetched_is_written_no_further(tmp_path):
    cache, partial = DatasetCache(tmp_path, SIZE), []

    def fetch():
        yield 0, DATA[:10]
        if not partial:
            partial.append(next(tmp_path.iterdir()).open("rb"))
            os.utime(partial[0].fileno(), (1, 1))
            get(cache, "ds_b")
        yield 10, DATA[10:]

    assert cache.get("ds_a", SIZE, fetch) == DATA
    with partial[0] as evicted:
        assert not any(evicted.read()[10:])


@pytest.mark.parametrize("room", [0, SIZE])
def test_a_dataset_with_a_chunk_missing_is_neither_used_nor_kept(tmp_path, room):
    def fetch():
        yield 0, DATA[:10]
        raise InputError("lost")

    with pytest.raises(InputError, match="lost"):
        DatasetCache(tmp_path, room).get("ds_a", SIZE, fetch)
    assert not any(tmp_path.iterdir())


def test_a_lowered_limit_frees_the_disk(db, tmp_path):
    folder = tmp_path / "cache"
    get(DatasetCache(folder, SIZE), submit(db).dataset_id)
    assert any(folder.iterdir())
    DatasetCache(folder, 0).sweep(db)
    assert not any(folder.iterdir())


def test_a_truncated_file_is_fetched_again(tmp_path):
    (tmp_path / "ds_a").write_bytes(DATA[:-1])
    assert get(DatasetCache(tmp_path, SIZE), "ds_a")[:] == DATA


def test_a_folder_that_cannot_be_written_fails_no_job(tmp_path):
    (tmp_path / "file").touch()
    assert get(DatasetCache(tmp_path / "file" / "cache", SIZE), "ds_a") == DATA


def test_only_deleted_datasets_are_dropped_with_what_a_killed_worker_left_of_them(db, tmp_path):
    cache, kept = DatasetCache(tmp_path / "cache", 3 * SIZE), submit(db).dataset_id
    get(cache, kept), get(cache, "ds_gone")
    for name in (f"{kept}.partial", "ds_gone.partial", "notes"):
        (cache.folder / name).touch()
    cache.sweep(db)
    assert {path.name for path in cache.folder.iterdir()} == {kept, f"{kept}.partial", "notes"}
