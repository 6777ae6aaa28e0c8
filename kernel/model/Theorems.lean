import Model.History
import Model.Progress
import Proofs.NeverStuck
import Proofs.Once

/-!
# The theorems

Each holds for every definition `first`, and for every list of `inputs`: events in any order, stale or not, with any
verdicts, and with restarts anywhere. The statements use only what `Model/` defines, so there is no need to read
`Proofs/`.

Where a theorem speaks of the `latest` step, it covers every step, since each was the latest after some of the inputs.
`Examples.lean` shows that the hypotheses can be met, and that each exception is needed.
-/

namespace Reseal

variable (first : Definition) (inputs : List Input)

/-- The state and the history that the inputs lead to. -/
abbrev stateAfter : State := (play (start first) inputs).state
abbrev historyAfter : List Sealed := (play (start first) inputs).history

/-! ## 1. Modes and approvals -/

/--
Only reads are released in `chat` mode. A released action has the tool that was asked for under its id, and the effect
that is in force for that tool. And one of these holds:

- a person approved that id, and its arguments are those of the approval if it had any, or else those asked for;
- the definition in force does not gate it, and its arguments are those asked for.

The exception: if an amendment of an outside loop stops listing a tool, an open call to it keeps the effect that was
listed before. See `HasEffect`.
-/
theorem released_only_if_permitted {latest past action}
    (isLatest : historyAfter first inputs = latest :: past) (released : action ∈ latest.output.released) :
    let log := events (latest :: past)
    let definition := inForce first log
    (definition.mode = .chat → action.effect = .read) ∧
    ∃ asked, askedFor first action.id log = some asked ∧ HasEffect first log asked action.effect ∧
      let wanted := { asked with effect := action.effect }
      (∃ edit, .approve action.id edit ∈ log ∧ action = wanted.withEdit edit) ∨
        (action = wanted ∧ definition.permission action.tool action.effect = .runs) :=
  releases_are_permitted isLatest released

/-! ## 2. At most once -/

/--
No step releases a call twice. Whatever `more` inputs follow, the call is not released again unless a retry of its id is
accepted among them. So each release after the first needs a retry of its own. This holds for calls of every effect.
-/
theorem released_at_most_once {latest past} (isLatest : historyAfter first inputs = latest :: past) :
    (releases [latest]).Nodup ∧ ∀ id ∈ releases [latest], ∀ more,
      let later := (play (stateAfter first inputs) more).history
      .retry id ∉ events later → id ∉ releases later :=
  released_once isLatest

/-- Until a retry of this id is accepted, the call is not released, and a host sees it as unknown or not at all. -/
def StaysUnknown (id : CallId) (s : State) : Prop :=
  ∀ more, let later := play s more
    .retry id ∉ events later.history →
    id ∉ releases later.history ∧ ∀ call ∈ later.state.calls, call.id = id → later.state.callStatus call = .unknown

/-- A write that was released before a restart is never `ready` after it, unless a person says to retry it. -/
theorem restart_repeats_no_write {call} (isOpen : call ∈ (stateAfter first inputs).calls)
    (write : call.effect = .write) (released : call.stage = .released) :
    StaysUnknown call.id (stateAfter first inputs).restart :=
  (held_after_restart (wellFormed_play first inputs) isOpen write released).staysUnknown
    (wellFormed_play first inputs).restart

/--
A copy of a run takes `adopt` if the original may run a call that is not a read, whether that call is released or only
queued. The copy then never runs the call, unless a person says to retry it. It is the host that must send `adopt`.
-/
theorem fork_repeats_no_write {call} (isOpen : call ∈ (stateAfter first inputs).calls)
    (originalMayRun : call.needsAdoption) (hasRoom : (stateAfter first inputs).step < countMax) :
    Achieves (stateAfter first inputs).restart .adopt fun copy =>
      call.id ∉ copy.output.released.map (·.id) ∧ StaysUnknown call.id copy := fun outcomes =>
  have wf := (wellFormed_play first inputs).restart
  have ⟨copy, accepted, held, unreleased⟩ := held_after_adoption wf hasRoom isOpen originalMayRun outcomes
  ⟨copy, accepted, unreleased, held.staysUnknown (wf.step accepted)⟩

/-! ## 3. Budgets

The budgets on calls are checked beforehand. Tokens, cost, corrections and failed checks are known only afterwards, so
they can be passed, but then nothing is released and no reply is asked for.
-/

/-- With this step's calls counted, the calls fit their budgets. If it releases any, nothing has been overspent. -/
theorem calls_fit_budgets {latest past} (isLatest : historyAfter first inputs = latest :: past) :
    (latest.output.released ≠ [] →
      Fits first (latest :: past) .externalCalls 0 ∧ NotOverspent first (latest :: past)) ∧
    (0 < latest.output.localCalls → Fits first (latest :: past) .localCalls 0) :=
  calls_fit isLatest

/-- An agent accepts a reply only if the budgets allowed one more. -/
theorem replies_fit_budgets {answers reply outcomes next}
    (accepted : step (stateAfter first inputs) answers (.reply reply) outcomes = some next) :
    MayReply first (historyAfter first inputs) :=
  reply_fits (counted_play first inputs) (waits_play first inputs) accepted

/--
The program of an outside loop sends `request` before it asks its model. If the run is neither cancelled nor halted, a
refusal tells the program to go ahead. That happens only if the budgets allow one more reply.
-/
theorem requests_fit_budgets {outcomes} :
    let s := stateAfter first inputs
    s.definition.outside → s.phase ≠ .idle → s.halt = none → s.step < countMax →
    step s s.step .request outcomes = none → MayReply first (historyAfter first inputs) :=
  request_fits (counted_play first inputs) (wellFormed_play first inputs)

/--
The exception: no budget refuses the reply of an outside loop, so requests that are sent side by side can pass a budget
together. A reply that passes either budget of replies halts the run at once.
-/
theorem excess_reply_halts {answers messageBytes originalBytes usage outcomes next} :
    let reply := Event.programReply messageBytes originalBytes usage
    step (stateAfter first inputs) answers reply outcomes = some next → next.halt = none →
    let history := ⟨reply, next.output⟩ :: historyAfter first inputs
    Fits first history .replies 0 ∧ Fits first history .activationReplies 0 :=
  programReply_fits (counted_play first inputs) (wellFormed_play first inputs)

/-! ## 4. Refusals -/

/--
A run with a refused event has the same state and the same history as the run without it, whatever follows.

This follows at once from the form of `step`, which returns no state when it refuses. It says something about the kernel
only through the differential test, which goes on comparing the two after each refusal.
-/
theorem refusal_changes_nothing {answers event outcomes} (more : List Input)
    (refused : step (stateAfter first inputs) answers event outcomes = none) :
    play (start first) (inputs ++ .event answers event outcomes :: more) = play (start first) (inputs ++ more) :=
  play_without_refused refused

/-- An event is refused unless it answers the latest step. So an event that is delivered twice counts only once. -/
theorem stale_event_is_refused {answers event outcomes} (stale : answers ≠ (historyAfter first inputs).length) :
    step (stateAfter first inputs) answers event outcomes = none :=
  stale_is_refused (step_is_length first inputs ▸ stale)

/-! ## 5. Progress -/

/--
The event that the status asks for is accepted, and moves the run on. `Model/Progress.lean` says what that means for
each status, and marks the two exceptions: a cancelled outside loop, and unreported usage under a budget of `countMax`.
A chain also ends after `countMax` steps.
-/
theorem never_stuck (hasRoom : (stateAfter first inputs).step < countMax) : CanMoveOn (stateAfter first inputs) :=
  canMoveOn (wellFormed_play first inputs) hasRoom (waits_play first inputs)

/-! ## Axioms

The build fails unless each theorem rests only on Lean's three standard axioms. An unfinished proof would add `sorryAx`.
-/

/-- info: 'Reseal.released_only_if_permitted' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms released_only_if_permitted
/-- info: 'Reseal.released_at_most_once' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms released_at_most_once
/-- info: 'Reseal.restart_repeats_no_write' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms restart_repeats_no_write
/-- info: 'Reseal.fork_repeats_no_write' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms fork_repeats_no_write
/-- info: 'Reseal.calls_fit_budgets' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms calls_fit_budgets
/-- info: 'Reseal.replies_fit_budgets' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms replies_fit_budgets
/-- info: 'Reseal.requests_fit_budgets' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms requests_fit_budgets
/-- info: 'Reseal.excess_reply_halts' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms excess_reply_halts
/-- info: 'Reseal.refusal_changes_nothing' depends on axioms: [propext, Quot.sound] -/
#guard_msgs in #print axioms refusal_changes_nothing
/-- info: 'Reseal.stale_event_is_refused' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms stale_event_is_refused
/-- info: 'Reseal.never_stuck' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms never_stuck

end Reseal
