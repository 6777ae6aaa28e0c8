import Model.History
import Proofs.Gates

/-!
# Theorem 3: budgets

The model's counters never show less than the history has used, or more than it has granted. So whatever the model finds
to fit a budget also `Fits` by the history.
-/

namespace Reseal
open State

structure Ledger (first : Definition) (history : List Sealed) (s : State) : Prop where
  spent : ∀ budget, min (used first budget history) countMax ≤ s.spent budget
  granted : s.phase ≠ .finished → ∀ budget, s.granted budget ≤ grants budget (events history)
  unmetered : hasUnreportedUsage (events history) → s.unmetered
  faulty : s.faulty → isCorrected history
  /-- An outside loop resets its counters only when its next episode starts. Until then, nothing is used. -/
  ended : s.definition.outside = true → s.phase = .finished →
    (∀ budget, used first budget history = 0) ∧ ¬hasUnreportedUsage (events history)

@[simp] theorem events_cons (latest : Sealed) (past) : events (latest :: past) = latest.event :: events past := rfl

@[simp] theorem costOf_none (definition : Definition) : definition.costOf none = 0 := by simp [Definition.costOf]

attribute [local simp] used usedBy grants hasUnreportedUsage isCorrected Event.isReply Event.usage Event.boundsEpisode
  Event.boundsActivation nextStep resetEpisode countReply spend startActivation State.grant update

@[simp] theorem tokensOf_none : tokensOf none = 0 := rfl

theorem usedBy_eq_zero {first past budget} {event : Event} (notReply : event.isReply = false)
    (notFailed : ∀ bytes, event ≠ .check false bytes) : usedBy first ⟨event, {}⟩ past budget = 0 := by
  have noUsage : event.usage = none := by cases event <;> first | rfl | cases notReply
  cases budget <;> simp only [usedBy, notReply, noUsage] <;> simp

theorem Ledger.spent_begins {first history s event begun} (definition : s.definition = inForce first (events history))
    (ledger : Ledger first history s) (begins : Begins s.nextStep event begun) (budget) :
    min (used first budget (⟨event, {}⟩ :: history)) countMax ≤ begun.spent budget := by
  have before := ledger.spent budget
  have replied (reply : Event) (isReply : reply.isReply) :
      min (used first budget (⟨reply, {}⟩ :: history)) countMax ≤ (s.countReply reply.usage).spent budget := by
    have ⟨inEpisode, inActivation, notFailed⟩ :
        reply.boundsEpisode = false ∧ reply.boundsActivation = false ∧ ∀ bytes, reply ≠ .check false bytes := by
      cases reply <;> first | exact ⟨rfl, rfl, fun _ => Event.noConfusion⟩ | cases isReply
    cases budget <;> simp only [used, usedBy, isReply, inEpisode, inActivation] <;>
      simp [-Event.usage, before, add, ← definition] <;> omega
  cases begins with
  | reply reply | replyWithCalls reply => exact replied (.reply reply) rfl
  | programReply message original usage => exact replied (.programReply message original usage) rfl
  | checkFailed => cases budget <;> simp [before, add] <;> omega
  | approve | retry =>
    rw [used, usedBy_eq_zero rfl (by simp), queueByDecision]
    cases outside : s.definition.outside <;> simp [outside] <;> grind
  | _ =>
    rw [used, usedBy_eq_zero rfl (by simp)]
    simp <;> grind

theorem Ledger.begins {first history s event begun} (wf : WellFormed s)
    (definition : s.definition = inForce first (events history)) (ledger : Ledger first history s)
    (begins : Begins s.nextStep event begun) : Ledger first (⟨event, {}⟩ :: history) begun := by
  refine ⟨ledger.spent_begins definition begins, fun phase budget => ?_, ?_, ?_, fun outside phase => ?_⟩
  · have before := (ledger.granted · budget)
    cases begins <;> (try rw [queueByDecision_eq] at phase ⊢) <;> simp [add] at phase ⊢ <;>
      (try simp only [nextStep] at *) <;> grind
  · have before := ledger.unmetered
    cases begins <;> (try rw [queueByDecision_eq]) <;> simp <;> grind
  · have before := ledger.faulty
    cases begins <;> (try rw [queueByDecision_eq]) <;> simp <;> exact before
  · have before := ledger.ended
    have phases := wf.outsidePhase
    suffices event = .programEnd ∨ (s.definition.outside = true ∧ s.phase = .finished ∧ event.isReply = false ∧
        ∀ bytes, event ≠ .check false bytes) by
      rcases this with rfl | ⟨outside, phase, notReply, notFailed⟩
      · exact ⟨fun budget => by cases budget <;> simp, by simp⟩
      have ⟨unused, metered⟩ := before outside phase
      exact ⟨fun budget => by simp only [used, usedBy_eq_zero notReply notFailed, unused]; split <;> rfl,
        by cases event <;> first | (simp [metered]; done) | cases notReply⟩
    clear before
    cases begins <;> (try rw [queueByDecision_eq] at phase outside) <;>
      simp only [nextStep, resetEpisode, countReply, startActivation, State.grant, update, spend] at * <;>
      simp <;> grind

theorem used_output (first budget event past) (before after : Output) :
    used first budget (⟨event, after⟩ :: past) + usedBy first ⟨event, before⟩ past budget =
      used first budget (⟨event, before⟩ :: past) + usedBy first ⟨event, after⟩ past budget := by
  simp only [used]
  omega

theorem Ledger.move {first event past s next} (ledger : Ledger first (⟨event, s.output⟩ :: past) s)
    (running : s.IsRunning) (move : Move s next) : Ledger first (⟨event, next.output⟩ :: past) next := by
  have notFinished : s.phase ≠ .finished := by unfold IsRunning at running; grind
  have granted := ledger.granted notFinished
  have spent : ∀ budget, min (used first budget (⟨event, next.output⟩ :: past)) countMax ≤ next.spent budget := by
    intro budget
    have before := ledger.spent budget
    have faulty := ledger.faulty
    have change := used_output first budget event past s.output next.output
    cases move with
    | correct | countLocalCall | release =>
      cases budget <;> first
        | exact before
        | simp [-used, -Event.isReply, correct, countLocalCall, release, add] at change faulty ⊢; grind
    | _ => exact before
  cases move with
  | closeTurn => exact ⟨spent, fun _ => granted, ledger.unmetered, ledger.faulty, by simp⟩
  | correct => exact ⟨spent, fun _ => granted, ledger.unmetered, fun _ => rfl, fun _ => (absurd · notFinished)⟩
  | _ => exact ⟨spent, fun _ => granted, ledger.unmetered, ledger.faulty, fun _ => (absurd · notFinished)⟩

/-- The model's counters are in step with the history. -/
structure Counted (first : Definition) (history : List Sealed) (s : State) : Prop extends Ledger first history s where
  gated : Gated first (events history) s

theorem Counted.enter {first history s} (outside : s.definition.outside = true) (phase : s.phase = .finished)
    (counted : Counted first history s) : Counted first history (s.resetEpisode .program) :=
  have ⟨unused, metered⟩ := counted.ended outside phase
  ⟨⟨by simp [unused], by simp, (absurd · metered), by simp, by simp⟩, { counted.gated with calls := by simp }⟩

theorem kept_counted (first) : Kept (Counted first) where
  restart counted := ⟨{ counted.toLedger with }, { counted.gated with }⟩
  enter := Counted.enter
  begins wf counted begins :=
    ⟨begins.output ▸ counted.toLedger.begins wf counted.gated.definition begins, counted.gated.begins wf begins⟩
  move wf counted running move := ⟨counted.toLedger.move running move, counted.gated.move wf move⟩

theorem counted_start (first) : Counted first [] (start first) :=
  ⟨⟨by simp, by simp [start], by simp [events], by simp [start], by simp [events]⟩, rfl, rfl, by simp [start]⟩

theorem counted_play (first inputs) :
    Counted first (play (start first) inputs).history (play (start first) inputs).state :=
  ((kept_counted first).play (wellFormed_start first) (counted_start first) inputs).2

/-! ## From the model's checks to the history -/

section
variable {first : Definition} {history : List Sealed} {s : State} (counted : Counted first history s)
  (running : s.IsRunning)
include counted running

theorem Counted.fits {budget more} (fits : s.exceeded budget more = none) : Fits first history budget more := by
  intro limit isOn belowMax
  have spent := counted.spent budget
  have granted := counted.granted (by unfold IsRunning at running; grind) budget
  rw [← counted.gated.definition] at isOn
  simp [exceeded, allowed, isOn, add] at fits
  omega

theorem Counted.notOverspent (fits : s.overspent = none) : NotOverspent first history := by
  simp only [overspent, Option.orElse_eq_orElse, Option.orElse_eq_or, Option.or_eq_none_iff] at fits
  obtain ⟨corrections, checks, tokens, tokensMetered, cost, costMetered⟩ := fits
  refine ⟨by simp [counted.fits running, corrections, checks, tokens, cost], fun unreported => ?_⟩
  simp_all [unenforceable, counted.unmetered unreported, ← counted.gated.definition]

theorem Counted.mayReply (fits : s.replyBlocked = none) : MayReply first history := by
  simp only [replyBlocked, Option.orElse_eq_orElse, Option.orElse_eq_or, Option.or_eq_none_iff] at fits
  exact ⟨counted.notOverspent running fits.1, counted.fits running fits.2.1, counted.fits running fits.2.2⟩

end

/-- A step's calls fit their budgets, by the history up to and including that step. -/
def CallsFit (first : Definition) (latest : Sealed) (past : List Sealed) : Prop :=
  (latest.output.released ≠ [] → Fits first (latest :: past) .externalCalls 0 ∧ NotOverspent first (latest :: past)) ∧
  (0 < latest.output.localCalls → Fits first (latest :: past) .localCalls 0)

theorem Fits.output {first event past budget more} {before after : Output}
    (fits : Fits first (⟨event, before⟩ :: past) budget more)
    (adds : usedBy first ⟨event, after⟩ past budget = usedBy first ⟨event, before⟩ past budget + more) :
    Fits first (⟨event, after⟩ :: past) budget 0 := by
  intro limit isOn belowMax
  have := fits limit isOn belowMax
  have := used_output first budget event past before after
  simp only [events_cons] at *
  omega

theorem NotOverspent.output {first event past} {before after : Output}
    (fits : NotOverspent first (⟨event, before⟩ :: past)) (same : after.corrected = before.corrected) :
    NotOverspent first (⟨event, after⟩ :: past) :=
  ⟨fun budget member => (fits.1 budget member).output (by cases budget <;> simp_all), fits.2⟩

theorem CallsFit.move {first event past s next} (counted : Counted first (⟨event, s.output⟩ :: past) s)
    (fit : CallsFit first ⟨event, s.output⟩ past) (running : s.IsRunning) (move : Move s next) :
    CallsFit first ⟨event, next.output⟩ past := by
  cases move with
  | correct quiet => exact ⟨fun released => absurd quiet released, fun ran => (fit.2 ran).output rfl⟩
  | countLocalCall fits =>
    exact ⟨fun released => ⟨(fit.1 released).1.output rfl, (fit.1 released).2.output rfl⟩,
      fun _ => (counted.fits running fits).output rfl⟩
  | release _ _ _ fits =>
    simp only [releaseBlocked, Option.orElse_eq_orElse, Option.orElse_eq_or, Option.or_eq_none_iff] at fits
    exact ⟨fun _ => ⟨(counted.fits running fits.2).output rfl, (counted.notOverspent running fits.1).output rfl⟩,
      fun ran => (fit.2 ran).output rfl⟩
  | _ => exact fit

theorem kept_callsFit (first) : Kept fun history s =>
    Counted first history s ∧ ∀ latest past, history = latest :: past → CallsFit first latest past where
  restart holds := holds.imp_left (kept_counted first).restart
  enter outside phase holds := holds.imp_left (Counted.enter outside phase)
  begins wf holds begins :=
    ⟨(kept_counted first).begins wf holds.1 begins, by rintro _ _ ⟨⟩; simp [CallsFit, begins.output]⟩
  move wf holds running move := ⟨(kept_counted first).move wf holds.1 running move, by
    rintro _ _ ⟨⟩
    exact (holds.2 _ _ rfl).move holds.1 running move⟩

theorem calls_fit {first inputs latest past} (isLatest : (play (start first) inputs).history = latest :: past) :
    CallsFit first latest past :=
  ((kept_callsFit first).play (wellFormed_start first) ⟨counted_start first, by simp⟩ inputs).2.2 _ _ isLatest

end Reseal
