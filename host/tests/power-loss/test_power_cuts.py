"""The store keeps its promises if the power is cut at any sync, and the checks notice when it does not."""

import pytest

from checks import Kind
from cuts import cuts_of
from recording import record
from survey import survey_cuts
from workloads import NEW_STORE, RELEASE_1_ERASURE, RELEASE_1_STORE

#: What is found whatever the seed, because one image of each cut is the disk as it was at the start.
FOUND_WITH_SYNCS_OFF = {
    NEW_STORE.name: [Kind.LOST_STEP],
    RELEASE_1_STORE.name: [Kind.LOST_STEP, Kind.RETURNED_RUN],
    RELEASE_1_ERASURE.name: [Kind.ERASED_TEXT],
}


def test_a_cut_at_any_sync_breaks_no_promise(reseal, recording_of, settings, workload, phase, record_property):
    recording = recording_of(workload)
    cuts = (cut for cut in cuts_of(recording) if cut.phase == phase)
    survey = survey_cuts(reseal, cuts, settings.random_images, settings.seed)

    syncs = len(recording.syncs_in(phase))
    record_property("syncs", syncs)
    record_property("cuts", survey.cuts)
    record_property("images", survey.images)
    if survey.violations:
        pytest.fail(survey.report(), pytrace=False)
    assert 0 < syncs < survey.cuts


def test_with_syncs_off_steps_are_lost_and_erased_text_returns(reseal, settings, workload, record_property):
    recording = record(reseal, workload, ignore_syncs=True)
    # Promises are made at acknowledgements, so those cuts are enough.
    cuts = (cut for cut in cuts_of(recording) if cut.sync is None)
    survey = survey_cuts(reseal, cuts, settings.random_images, settings.seed)

    record_property("cuts", survey.cuts)
    record_property("images", survey.images)
    record_property("lose steps", survey.count(Kind.LOST_STEP))
    record_property("have erased text", survey.count(Kind.ERASED_TEXT))
    record_property("have a removed run", survey.count(Kind.RETURNED_RUN))
    record_property("are damaged", survey.count(Kind.DAMAGED_STORE))
    for kind in FOUND_WITH_SYNCS_OFF[workload.name]:
        assert survey.count(kind) > 0, kind
