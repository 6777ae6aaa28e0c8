"""One sync fails, the user carries on, and the power is cut later. No acknowledgement may depend on that sync."""

import random

from cuts import cuts_of
from events import Sync, SyncOutcome
from recording import record
from survey import survey_cuts


def syncs_to_fail(syncs, settings):
    """By default, one sync of each file and folder, since the store handles the failure of each differently."""
    if settings.is_thorough:
        return syncs
    choose = random.Random(settings.seed).choice
    paths = sorted({sync.path for sync in syncs})
    return [choose([sync for sync in syncs if sync.path == path]) for path in paths]


def cuts_after_failure(recording, settings):
    """By default, the acknowledgements in the rest of the failure's phase, and the end of the workload."""
    failed_phase = None
    for cut in cuts_of(recording):
        if not cut.follows_failed_sync:
            failed_phase = cut.phase
        elif cut.phase == failed_phase and settings.is_thorough:
            yield cut
        elif cut.sync is None and (cut.phase == failed_phase or cut.moment == "at the end" or settings.is_thorough):
            yield cut


def test_a_failed_sync_breaks_no_promise(reseal, recording_of, settings, workload, phase, record_property):
    failures = errors = cuts = images = 0
    reports = []
    for sync in syncs_to_fail(recording_of(workload).syncs_in(phase), settings):
        recording = record(reseal, workload, failing_sync=sync.number)
        survey = survey_cuts(reseal, cuts_after_failure(recording, settings), settings.random_images, settings.seed)

        failed = [
            event for event in recording.events if isinstance(event, Sync) and event.outcome is SyncOutcome.FAILED
        ]
        failures += len(failed)
        errors += len(recording.errors)
        cuts += survey.cuts
        images += survey.images
        if survey.violations:
            reports.append(f"after sync {failed[0].number}, of {failed[0].path}, had failed:\n{survey.report()}")

    record_property("failed syncs", failures)
    record_property("errors shown", errors)
    record_property("cuts", cuts)
    record_property("images", images)
    assert not reports, "\n\n".join(reports)
    assert failures > 0
