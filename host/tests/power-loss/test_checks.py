"""The checks report a promise that is false. `test_power_cuts.py` shows the rest of them failing, with syncs off."""

from dataclasses import replace

import pytest

from checks import Checker, Kind
from cuts import cuts_of
from events import Erasure
from survival import EVERYTHING
from text_search import DATABASE_FILE
from workloads import NEW_STORE, PACKED_SECRET, STORE


@pytest.fixture
def sound(recording_of):
    """The image and the promises just before anything is erased."""
    cut = next(cut for cut in cuts_of(recording_of(NEW_STORE)) if cut.phase == "erase-packed")
    return cut.disk.after_cut(EVERYTHING), replace(cut.promises, unfinished_erasure=None)


def kinds_found(reseal, image, promises):
    return {violation.kind for violation in Checker(reseal).check(image, promises)}


def test_a_step_that_is_not_in_its_run_is_reported(reseal, sound):
    image, promises = sound
    step_of_another_run = replace(promises.steps[-1], run="unpaid")
    assert kinds_found(reseal, image, promises.after(step_of_another_run)) == {Kind.LOST_STEP}


def test_a_released_write_that_is_not_unknown_is_reported(reseal, sound):
    image, promises = sound
    finished_step = replace(promises.steps[-1], released_write=True)
    assert kinds_found(reseal, image, promises.after(finished_step)) == {Kind.REPEATABLE_WRITE}


def test_text_in_a_pack_is_reported(reseal, sound):
    image, promises = sound
    violations = Checker(reseal).check(image, replace(promises, erasures=(Erasure("orders", PACKED_SECRET, ()),)))
    assert any(violation.kind is Kind.ERASED_TEXT and "in a pack" in violation.detail for violation in violations)


def test_an_erasure_that_can_no_longer_be_finished_is_reported(reseal, sound):
    image, promises = sound
    text = "a text that no run links"
    image[STORE / "leftover"] = text.encode()
    promises = replace(promises, unfinished_erasure=Erasure("orders", text, ()))
    assert kinds_found(reseal, image, promises) == {Kind.FORGOTTEN_ERASURE, Kind.ERASED_TEXT}


def test_a_database_that_has_lost_its_end_is_reported(reseal, sound):
    image, promises = sound
    database = image[STORE / DATABASE_FILE]
    image[STORE / DATABASE_FILE] = database[: len(database) // 2]
    assert Kind.DAMAGED_STORE in kinds_found(reseal, image, promises)
