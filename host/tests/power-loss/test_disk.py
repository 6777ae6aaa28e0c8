"""The disk model loses what it may, and keeps what it must. These tests need neither FUSE nor `reseal`."""

from pathlib import PurePosixPath

from disk import PAGE_BYTES, Disk
from events import Create, Remove, Rename, Resize, Sync, SyncOutcome, Write
from survival import NOTHING, SECTOR_BYTES, RandomSurvival

ROOT, FILE, FOLDER = 1, 2, 3
PATH = PurePosixPath("/file")


def sync(inode, outcome=SyncOutcome.DONE):
    return Sync(inode, path="", number=0, outcome=outcome)


DURABLE_EMPTY_FILE = [Create(PATH, FILE, is_folder=False), sync(ROOT)]


def disk_after(events):
    disk = Disk(ROOT)
    for event in events:
        disk.apply(event)
    return disk


def possible_images(*events):
    disk = disk_after(events)
    return [disk.after_cut(RandomSurvival(str(seed))) for seed in range(500)]


def possible_contents(*events):
    return {image[PurePosixPath("file")] for image in possible_images(*DURABLE_EMPTY_FILE, *events)}


def possible_paths(*events):
    return {" ".join(map(str, image)) for image in possible_images(*events)}


def test_a_synced_write_always_survives():
    assert possible_contents(Write(FILE, 0, b"rye"), sync(FILE)) == {b"rye"}


def test_an_ignored_sync_protects_nothing():
    assert possible_contents(Write(FILE, 0, b"rye"), sync(FILE, SyncOutcome.IGNORED)) == {b"", b"rye"}


def test_an_unsynced_write_tears_between_sectors():
    old, new = b"o" * SECTOR_BYTES, b"n" * SECTOR_BYTES
    contents = possible_contents(Write(FILE, 0, old + old), sync(FILE), Write(FILE, 0, new + new))
    assert contents == {old + old, old + new, new + old, new + new}


def test_unsynced_writes_are_dropped_and_reordered():
    contents = possible_contents(Write(FILE, 0, b"aa"), Write(FILE, 1, b"bb"))
    assert contents == {b"", b"aa", b"\0bb", b"abb", b"aab"}


def test_an_unsynced_truncation_may_be_lost():
    assert possible_contents(Write(FILE, 0, b"rye"), sync(FILE), Resize(FILE, 0)) == {b"", b"rye"}


def test_syncing_a_file_does_not_store_its_name():
    assert possible_paths(Create(PATH, FILE, is_folder=False), sync(FILE)) == {"", "file"}


def test_a_folder_is_lost_with_its_contents_unless_its_parent_is_synced():
    folder = PurePosixPath("/folder")
    events = [Create(folder, FOLDER, is_folder=True), Create(folder / "file", FILE, is_folder=False), sync(FOLDER)]
    assert possible_paths(*events) == {"", "folder folder/file"}
    assert possible_paths(*events, sync(ROOT)) == {"folder folder/file"}
    assert possible_paths(*events, sync(ROOT, SyncOutcome.FAILED)) == {"", "folder folder/file"}


def test_a_removal_or_a_rename_may_be_undone_until_its_folder_is_synced():
    assert possible_paths(*DURABLE_EMPTY_FILE, Remove(PATH)) == {"", "file"}
    assert possible_paths(*DURABLE_EMPTY_FILE, Remove(PATH), sync(ROOT)) == {""}
    assert possible_paths(*DURABLE_EMPTY_FILE, Rename(PATH, PurePosixPath("/new"))) == {"file", "new"}


def test_a_later_sync_does_not_store_a_page_whose_sync_failed():
    events = [Write(FILE, 0, b"rye"), sync(FILE, SyncOutcome.FAILED), Write(FILE, PAGE_BYTES, b"oat"), sync(FILE)]
    image = disk_after([*DURABLE_EMPTY_FILE, *events]).after_cut(NOTHING)
    assert image[PurePosixPath("file")] == bytes(PAGE_BYTES) + b"oat"
    assert {content[:3] for content in possible_contents(*events)} == {bytes(3), b"rye"}


def test_writing_to_a_page_whose_sync_failed_stores_all_of_it_again():
    events = [Write(FILE, 0, b"rye"), sync(FILE, SyncOutcome.FAILED), Write(FILE, 3, b"oat"), sync(FILE)]
    assert possible_contents(*events) == {b"ryeoat"}
