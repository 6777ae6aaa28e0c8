import Proofs.Ledger

/-!
# Where a step leaves a run

`advance` stops only when the run has halted or has something to wait for. The parts of theorem 3 that concern replies
follow from that.
-/

namespace Reseal
open State

/-- The run has halted, or has a call that waits for something other than its release. -/
def State.HasCause (s : State) : Prop := s.halt ≠ none ∨ ∃ call ∈ s.calls, call.stage ≠ .queued

structure Waits (s : State) : Prop where
  forReply : s.phase = .model → s.halt = none → s.replyBlocked = none
  forCall : s.phase = .tools → s.HasCause

theorem haltFor_eq_none {s : State} {reason} : (s.haltFor reason).halt = none ↔ s.halt = none ∧ reason = none := by
  simp [haltFor]

theorem hasCause_release {s : State} {call} (isOpen : call ∈ s.calls) : (s.release call).HasCause :=
  .inr ⟨{ call with stage := .released }, List.mem_map.mpr ⟨call, isOpen, by simp⟩, by simp⟩

theorem hasCause_releaseCalls {s : State} (hasCalls : s.releaseCalls.calls ≠ []) : s.releaseCalls.HasCause := by
  unfold releaseCalls at hasCalls ⊢
  split
  next first found =>
    clear hasCalls
    split
    next anyOut =>
      obtain ⟨call, isOpen, out⟩ := List.any_eq_true.mp anyOut
      exact .inr ⟨call, isOpen, fun queued => by simp [Call.isOut, queued] at out⟩
    generalize (if first.effect = .read then s.calls.length else 0) = count
    induction count with
    | zero =>
      simp only [Nat.repeat, releaseOrHalt]
      split
      next => exact hasCause_release (nextQueued_spec found).1
      next blocked => exact .inl (mt haltFor_eq_none.mp blocked)
    | succ _ ih =>
      rw [Nat.repeat, releaseNextRead]
      split
      next found => split; exact hasCause_release (nextQueued_spec found).1; exact ih
      next => exact ih
  next noneQueued =>
    obtain ⟨call, isOpen⟩ := List.exists_mem_of_ne_nil s.calls (by simpa [noneQueued] using hasCalls)
    exact .inr ⟨call, isOpen, by simpa using List.find?_eq_none.mp noneQueued call isOpen⟩

theorem hasCause_advanceTools (s : State) (outcomes) :
    (s.advanceTools outcomes).phase = .tools → (s.advanceTools outcomes).HasCause := by
  unfold advanceTools closeTurnIfDone
  split
  · split
    next => simp
    next hasCalls => exact fun _ => hasCause_releaseCalls (by simpa using hasCalls)
  next other => exact (absurd · other)

theorem waits_advance (s : State) (outcomes) : Waits (s.advance outcomes) := by
  have forCall := hasCause_advanceTools s outcomes
  simp only [advance]
  generalize s.advanceTools outcomes = advanced at *
  split
  next phase => exact ⟨fun _ notHalted => (haltFor_eq_none.mp notHalted).2, by simp [haltFor, phase]⟩
  next other => exact ⟨(absurd · other), forCall⟩

theorem waits_play (first inputs) : Waits (play (start first) inputs).state := by
  refine play_induction (P := fun _ s => Waits s) inputs ?_ (fun waits => { waits with }) fun _ accepted => ?_
  · constructor <;> simp only [start] <;> split <;> simp
  · obtain ⟨-, _, -, rfl⟩ := step_eq_some.mp accepted
    exact waits_advance _ _

theorem advance_eq_self {s : State} {outcomes} (notTools : s.phase ≠ .tools) (notModel : s.phase ≠ .model) :
    s.advance outcomes = s := by
  simp [advance, advanceTools, notTools, notModel]

theorem advance_of_program {s : State} {outcomes} (phase : s.phase = .program) : s.advance outcomes = s :=
  advance_eq_self (by simp [phase]) (by simp [phase])

section
variable {first : Definition} {history : List Sealed} {s : State} (counted : Counted first history s)
include counted

theorem reply_fits {answers reply outcomes next} (waits : Waits s)
    (accepted : step s answers (.reply reply) outcomes = some next) : MayReply first history := by
  obtain ⟨-, _, handled, -⟩ := step_eq_some.mp accepted
  simp only [handle, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some] at handled
  obtain ⟨-, ⟨phase, notHalted, -⟩, -⟩ := handled
  exact counted.mayReply (.inl phase) (waits.forReply phase notHalted)

theorem request_fits {outcomes} (wf : WellFormed s) (outside : s.definition.outside) (notCancelled : s.phase ≠ .idle)
    (notHalted : s.halt = none) (hasRoom : s.step < countMax) (refused : step s s.step .request outcomes = none) :
    MayReply first history := by
  have ⟨counted, phase, notHalted⟩ :
      Counted first history s.enterProgram ∧ s.enterProgram.phase = .program ∧ s.enterProgram.halt = none := by
    unfold enterProgram
    split
    next over => exact ⟨counted.enter outside over.2, rfl, rfl⟩
    next => exact ⟨counted, by have := wf.outsidePhase; grind, notHalted⟩
  refine counted.mayReply (.inr (.inr phase)) (Option.not_isSome_iff_eq_none.mp fun blocked => ?_)
  have handled : s.nextStep.handle .request = some (s.enterProgram.nextStep.haltFor s.enterProgram.replyBlocked) := by
    simp only [handle, enterProgram_nextStep, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some]
    exact ⟨(), ⟨phase, notHalted, blocked⟩, rfl⟩
  simp [step_eq_some.mpr ⟨⟨rfl, hasRoom⟩, _, handled, rfl⟩] at refused

theorem programReply_fits {answers message original usage outcomes next} (wf : WellFormed s)
    (accepted : step s answers (.programReply message original usage) outcomes = some next)
    (notHalted : next.halt = none) :
    let after := ⟨.programReply message original usage, next.output⟩ :: history
    Fits first after .replies 0 ∧ Fits first after .activationReplies 0 := by
  have after := ((kept_counted first).step wf counted accepted).2
  obtain ⟨-, _, handled, advanced⟩ := step_eq_some.mp accepted
  simp only [handle, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some, Option.some.injEq] at handled
  obtain ⟨-, ⟨phase, -⟩, -, -, rfl⟩ := handled
  rw [advance_of_program (by exact phase)] at advanced
  replace phase : (s.nextStep.enterProgram.countReply usage).phase = .program := phase
  generalize s.nextStep.enterProgram.countReply usage = replied at phase advanced
  subst advanced
  have fits := (haltFor_eq_none.mp notHalted).2
  simp only [Option.orElse_eq_orElse, Option.orElse_eq_or, Option.or_eq_none_iff] at fits
  exact ⟨after.fits (by exact .inr (.inr phase)) fits.1, after.fits (by exact .inr (.inr phase)) fits.2⟩

end

/-! ## Refusals -/

theorem play_without_refused {s before after answers event outcomes}
    (refused : step (play s before).state answers event outcomes = none) :
    play s (before ++ .event answers event outcomes :: after) = play s (before ++ after) := by
  unfold play at *
  simp only [List.foldl_append, List.foldl_cons, Run.feed, refused]

theorem step_is_length (first inputs) :
    (play (start first) inputs).state.step = (play (start first) inputs).history.length := by
  simpa [events] using (counted_play first inputs).gated.step

theorem stale_is_refused {s : State} {answers event outcomes} (stale : answers ≠ s.step) :
    step s answers event outcomes = none :=
  Option.eq_none_iff_forall_ne_some.mpr fun _ accepted => stale (step_eq_some.mp accepted).1.1

end Reseal
