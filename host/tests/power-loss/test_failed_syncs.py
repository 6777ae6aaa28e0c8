"""One sync fails, the user carries on, and the power is cut later. No acknowledgement may depend on that sync."""

import random
from collections import Counter

import pytest

from cuts import cuts_of
from events import StepAcknowledged, Sync, SyncOutcome
from recording import record
from survey import survey_cuts
from workloads import NEW_STORE


def one_sync_of_each_path(syncs, seed):
    """The store handles the failure of each file and folder differently, so a sample should have them all."""
    choose = random.Random(seed).choice
    paths = sorted({sync.path for sync in syncs})
    return [choose([sync for sync in syncs if sync.path == path]) for path in paths]


def last_sync_before_each_step(recording):
    syncs = []
    for event in recording.events:
        if isinstance(event, Sync):
            latest_sync = event
        elif isinstance(event, StepAcknowledged):
            syncs.append(latest_sync)
    return syncs


def cuts_after_failure(recording, is_thorough):
    """The acknowledgements in the rest of the failure's phase, and the end.

    A thorough run also cuts at the syncs in the rest of that phase, and at the acknowledgements of later phases.
    """
    failed_phase = None
    for cut in cuts_of(recording):
        if not cut.follows_failed_sync:
            failed_phase = cut.phase
            continue
        conditions = (cut.phase == failed_phase, cut.sync is None)
        if cut.is_at_end or (any(conditions) if is_thorough else all(conditions)):
            yield cut


@pytest.fixture
def fail_each(reseal, settings, record_property):
    """Runs a workload once for each of some syncs, which fails, and checks the later cuts. Gives the counts."""

    def fail_each(workload, syncs, *, kill_after_error=False):
        counts = Counter()
        reports = []
        for sync in syncs:
            recording = record(reseal, workload, failing_sync=sync.number, kill_after_error=kill_after_error)
            cuts = cuts_after_failure(recording, settings.is_thorough)
            survey = survey_cuts(reseal, cuts, settings.random_images, settings.seed)

            outcomes = [event.outcome for event in recording.events if isinstance(event, Sync)]
            counts["failed syncs"] += outcomes.count(SyncOutcome.FAILED)
            counts["errors shown"] += len(recording.errors)
            counts["cuts"] += survey.cuts
            counts["images"] += survey.images
            if survey.violations:
                reports.append(f"after sync {sync.number}, of {sync.path}, had failed:\n{survey.report()}")

        for name, count in counts.items():
            record_property(name, count)
        if reports:
            pytest.fail("\n\n".join(reports), pytrace=False)
        return counts

    return fail_each


def test_a_failed_sync_breaks_no_promise(fail_each, recording_of, settings, workload, phase):
    syncs = recording_of(workload).syncs_in(phase)
    if not settings.is_thorough:
        syncs = one_sync_of_each_path(syncs, settings.seed)
    assert fail_each(workload, syncs)["failed syncs"] > 0


def test_a_failed_commit_breaks_no_promise_if_drive_is_then_killed(fail_each, recording_of, settings):
    """The failed commit is still readable in the WAL, where the next process's recovery could accept it."""
    recording = recording_of(NEW_STORE)
    syncs = last_sync_before_each_step(recording)
    if not settings.is_thorough:
        small_commits = [sync for sync in syncs if sync in recording.syncs_in("commit")]
        syncs = random.Random(settings.seed).sample(small_commits, 2)
    assert fail_each(NEW_STORE, syncs, kill_after_error=True)["errors shown"] > 0
