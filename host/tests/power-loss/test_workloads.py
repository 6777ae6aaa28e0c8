"""The workloads really do what their phases are named for, the log misses nothing, and the search can find a text."""

import pytest

from cuts import cuts_of
from events import ErasureStarted, StepAcknowledged
from image import write_image
from survival import EVERYTHING
from text_search import DATABASE_FILE, packs_holding, packs_in, query, traces_in_files
from workloads import (
    LOGGED_SECRET,
    NEW_STORE,
    PACKED_SECRET,
    RELEASE_1_ERASURE,
    RELEASE_1_SECRET,
    RELEASE_1_STORE,
    STORE,
)


def images_in(recording, phase):
    """The files as a program would have read them, at each cut of a phase."""
    return [cut.disk.after_cut(EVERYTHING) for cut in cuts_of(recording) if cut.phase == phase]


def erasure_of(recording, text):
    erasures = (event.erasure for event in recording.events if isinstance(event, ErasureStarted))
    return next(erasure for erasure in erasures if erasure.text == text)


@pytest.fixture
def recover(reseal, tmp_path_factory):
    """Writes an image to a folder, and has `reseal` open and close it, which moves the WAL into the database."""

    def recover(image):
        folder = tmp_path_factory.mktemp("image") / "disk"
        write_image(image, folder)
        reseal.run(folder / STORE, "runs")
        return folder / STORE

    return recover


def test_the_log_accounts_for_every_byte_in_the_backing_folder(recording_of, workload):
    recording = recording_of(workload)
    *_, last_cut = cuts_of(recording)
    assert last_cut.disk.after_cut(EVERYTHING) == recording.final_files
    assert not recording.errors


def test_a_new_store_starts_on_an_empty_disk(recording_of):
    assert set(images_in(recording_of(NEW_STORE), "create")[0]) <= {STORE.parent, STORE}


def test_writes_are_released(recording_of):
    steps = [event for event in recording_of(NEW_STORE).events if isinstance(event, StepAcknowledged)]
    assert [(step.run, step.step) for step in steps if step.released_write] == [("orders", 2), ("unpaid", 2)]


def test_the_store_of_release_1_is_migrated(recording_of, recover):
    last_image = images_in(recording_of(RELEASE_1_STORE), "migrate")[-1]
    assert query(RELEASE_1_STORE.initial_store, "PRAGMA user_version") == [(1,)]
    assert query(recover(last_image), "PRAGMA user_version") == [(2,)]
    assert len(RELEASE_1_STORE.initial_roots) == 17


def test_the_log_is_packed_during_a_session_and_at_its_close(recording_of, recover):
    stores = [recover(image) for image in images_in(recording_of(NEW_STORE), "pack")]
    packed_sizes = [sum(map(len, packs_in(store))) for store in stores]
    assert any(0 < size < packed_sizes[-1] for size in packed_sizes)
    assert packed_sizes[0] == 0
    assert any(query(store, "SELECT 1 FROM log") for store in stores)
    assert not query(stores[-1], "SELECT 1 FROM log")


def test_gc_shrinks_the_database(recording_of):
    images = images_in(recording_of(NEW_STORE), "gc")
    size_before, size_after = (len(image[STORE / DATABASE_FILE]) for image in (images[0], images[-1]))
    assert size_after < size_before / 2


def test_the_search_finds_packed_text_before_it_is_erased(recording_of, recover):
    recording = recording_of(NEW_STORE)
    image = images_in(recording, "erase-packed")[0]
    assert packs_holding(recover(image), PACKED_SECRET)
    assert f"compressed in {STORE / DATABASE_FILE}" in traces_in_files(image, erasure_of(recording, PACKED_SECRET))


@pytest.mark.parametrize(
    "searched_workload, erasing_phase, text",
    [(NEW_STORE, "erase-logged", LOGGED_SECRET), (RELEASE_1_ERASURE, "erase-loose", RELEASE_1_SECRET)],
    ids=["in the log", "loose"],
)
def test_the_search_finds_plain_text_before_it_is_erased(recording_of, searched_workload, erasing_phase, text):
    recording = recording_of(searched_workload)
    first_cut = next(
        cut for cut in cuts_of(recording) if cut.phase == erasing_phase and cut.promises.unfinished_erasure
    )
    traces = traces_in_files(first_cut.disk.after_cut(EVERYTHING), erasure_of(recording, text))
    assert any(trace.startswith("plain") for trace in traces)
