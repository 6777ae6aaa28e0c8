import Model.Progress
import Proofs.Waiting

/-!
# Theorem 5: never stuck

For each status, this shows that `handle` takes the awaited event, and that `advance` does not undo what it achieved.
-/

namespace Reseal
open State

attribute [local simp] Option.bind_eq_some_iff

/-! ## A repeated failure needs a call that fails -/

def FailsOnlyByRunning (s : State) : Prop := s.halt = some .repeatedFailure → 0 < s.output.localCalls

theorem exceeded_ne (s : State) (budget more) : s.exceeded budget more ≠ some .repeatedFailure := by simp [exceeded]

theorem overspent_ne (s : State) : s.overspent ≠ some .repeatedFailure := by
  simp [overspent, exceeded_ne, unenforceable]

theorem FailsOnlyByRunning.haltFor {s reason} (holds : FailsOnlyByRunning s) (other : reason ≠ some .repeatedFailure) :
    FailsOnlyByRunning (s.haltFor reason) := fun halted => holds (by simpa [State.haltFor, other] using halted)

theorem FailsOnlyByRunning.runLocalCalls {s} (holds : FailsOnlyByRunning s) (outcomes) :
    FailsOnlyByRunning (s.runLocalCalls outcomes) := by
  refine List.foldlRecOn _ _ holds fun s holds call _ => ?_
  unfold runLocalCall
  split
  · split <;> exact fun _ => Nat.succ_pos _
  · exact holds.haltFor (exceeded_ne _ _ _)

theorem FailsOnlyByRunning.releaseCalls {s} (holds : FailsOnlyByRunning s) : FailsOnlyByRunning s.releaseCalls := by
  unfold State.releaseCalls
  split
  next first _ =>
    split
    · exact holds
    generalize (if first.effect = .read then s.calls.length else 0) = count
    induction count with
    | zero =>
      simp only [Nat.repeat, releaseOrHalt]
      split
      · exact holds
      · exact holds.haltFor (by simp [releaseBlocked, overspent_ne, exceeded_ne])
    | succ _ ih =>
      rw [Nat.repeat, releaseNextRead]
      repeat' split
      all_goals exact ih
  next => exact holds

theorem FailsOnlyByRunning.advance {s} (holds : FailsOnlyByRunning s) (outcomes) :
    FailsOnlyByRunning (s.advance outcomes) := by
  have advanced : FailsOnlyByRunning (s.advanceTools outcomes) := by
    have released : FailsOnlyByRunning (s.haltIfOverspent.runLocalCalls outcomes).haltIfOverspent.releaseCalls :=
      (((holds.haltFor (overspent_ne _)).runLocalCalls outcomes).haltFor (overspent_ne _)).releaseCalls
    unfold advanceTools closeTurnIfDone
    generalize State.releaseCalls _ = last at *
    repeat' split
    all_goals assumption
  simp only [State.advance]
  split
  · exact advanced.haltFor (by simp [replyBlocked, overspent_ne, exceeded_ne])
  · exact advanced

/-! ## What `advance` leaves alone -/

theorem IsClosed.advance {id s} (closed : IsClosed id s) (quiet : s.IsQuiet) (outcomes) :
    IsClosed id (s.advance outcomes) := by
  refine (moves_advance quiet outcomes).preserve closed fun {s _} closed _ move => ?_
  cases move with
  | close => exact fun call member => closed call (mem_close member).1
  | relist call isOpen | gate call isOpen | release call isOpen =>
    exact forall_update (s := s) closed (closed call isOpen)
  | _ => exact closed

theorem HasLeft.advance {id s} (left : HasLeft .approval id s) (quiet : s.IsQuiet) (outcomes) :
    HasLeft .approval id (s.advance outcomes) := by
  by_cases phase : s.phase = .program
  · rwa [advance_of_program phase]
  refine ((moves_advance quiet outcomes).preserve (P := fun s => s.phase ≠ .program ∧ HasLeft .approval id s)
    ⟨phase, left⟩ fun {s _} ⟨phase, left⟩ _ move => ?_).2
  cases move with
  | close => exact ⟨phase, fun call member => left call (mem_close member).1⟩
  | relist _ _ _ program | gate _ _ _ program => exact absurd program phase
  | release => exact ⟨phase, forall_update (s := s) left (by simp)⟩
  | closeTurn => exact ⟨by simp, left⟩
  | _ => exact ⟨phase, left⟩

theorem advance_keeps_grants {s : State} (quiet : s.IsQuiet) (outcomes) :
    (s.advance outcomes).allowed = s.allowed ∧ (s.advance outcomes).unmetered = s.unmetered :=
  (moves_advance quiet outcomes).preserve (P := fun next => next.allowed = s.allowed ∧ next.unmetered = s.unmetered)
    ⟨rfl, rfl⟩ fun same _ move => by cases move <;> exact same

theorem isClosed_settle (s : State) (call failed) : IsClosed call.id (s.settle call failed) :=
  fun _ member => (mem_close (s := s) member).2

theorem hasLeft_update {s : State} {changed : Call} {stage} (other : changed.stage ≠ stage) :
    HasLeft stage changed.id (s.update changed) := fun _ member same =>
  (mem_update member).elim (· ▸ other) (absurd same ·.2)

theorem applyGates_moves_on (s : State) (call wasRead) :
    HasLeft .queued call.id (s.applyGates call wasRead) ∨ (s.applyGates call wasRead).halt.isSome := by
  unfold applyGates releaseOrHalt
  split
  · exact .inl fun _ member same => absurd same (mem_close member).2
  split
  · exact .inl (hasLeft_update (changed := { call with stage := .approval }) (by simp))
  split
  next => exact .inl (hasLeft_update (s := s) (changed := { call with stage := .released }) (by simp))
  next blocked => exact .inr (Option.isSome_iff_ne_none.mpr (mt haltFor_eq_none.mp blocked))

/-! ## The awaited events -/

section
variable {s : State} (wf : WellFormed s) (hasRoom : s.step < countMax)
include wf

theorem findCall_of_mem {call takes} (isOpen : call ∈ s.calls) (holds : takes call = true) :
    s.nextStep.findCall call.id takes = some call := by
  cases found : s.nextStep.findCall call.id takes with
  | none => simpa [holds] using List.find?_eq_none.mp found call isOpen
  | some other => rw [wf.idsAreUnique other (findCall_spec found).1 call isOpen (findCall_spec found).2.1]

include hasRoom

theorem achieves {event} {goal : State → Prop} (handled : State) (takes : s.nextStep.handle event = some handled)
    (reaches : ∀ outcomes, WellFormed (handled.advance outcomes) → goal (handled.advance outcomes)) :
    Achieves s event goal := fun outcomes =>
  have accepted := step_eq_some.mpr ⟨⟨rfl, hasRoom⟩, handled, takes, rfl⟩
  ⟨_, accepted, reaches outcomes (wf.step accepted)⟩

theorem achieves_closing {event call failed} (takes : s.nextStep.handle event = some (s.nextStep.settle call failed)) :
    Achieves s event (IsClosed call.id) :=
  achieves wf hasRoom _ takes fun outcomes _ => (isClosed_settle _ _ _).advance (fun _ => rfl) outcomes

theorem canLift {reason} (halted : s.halt = some reason) : CanLift s reason := by
  have ⟨running, justified⟩ := wf.haltIsJustified reason halted
  have inEpisode : s.nextStep.isInEpisode := by
    rcases running with phase | phase | phase <;> simp [isInEpisode, nextStep, phase]
  have takesGrant {budget amount} (isOn : (s.definition.budget budget).isSome) (positive : 0 < amount)
      (fits : s.allowed budget + amount ≤ countMax) :
      s.nextStep.handle (.grant budget amount) = some (s.nextStep.grant budget amount) := by
    simp only [handle, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some]
    exact ⟨(), ⟨inEpisode, isOn, positive, fits⟩, trivial⟩
  cases reason with
  | budget budget allowed found =>
    obtain ⟨rfl, tooMuch, countable⟩ := justified
    have isOn : (s.definition.budget budget).isSome := Option.isSome_iff_ne_none.mpr fun off => by
      simp [State.allowed, off, add] at tooMuch
      omega
    refine achieves wf hasRoom _ (takesGrant isOn (by omega) (by omega)) fun outcomes after _ _ haltedAgain => ?_
    obtain ⟨rfl, needsMore, -⟩ := (after.haltIsJustified _ haltedAgain).2
    rw [(advance_keeps_grants (by exact fun _ => rfl) outcomes).1] at needsMore
    simp only [State.allowed, State.grant, nextStep, add, if_true] at needsMore tooMuch
    omega
  | unmetered budget =>
    refine fun belowMax => achieves wf hasRoom _ (takesGrant justified.2.1 Nat.one_pos belowMax) ?_
    intro outcomes after _ haltedAgain
    have unmetered := (after.haltIsJustified _ haltedAgain).2.1
    rw [(advance_keeps_grants (by exact fun _ => rfl) outcomes).2] at unmetered
    rcases justified.2.2 with rfl | rfl <;> simp [State.grant] at unmetered
  | repeatedFailure =>
    exact achieves wf hasRoom { s.nextStep with halt := none } (by simp [handle, nextStep, halted])
      fun outcomes _ => FailsOnlyByRunning.advance (by simp [FailsOnlyByRunning]) outcomes

theorem resolve_closes {call} (isOpen : call ∈ s.calls) (unknown : s.callStatus call = .unknown) :
    Achieves s (.resolve call.id false 0) (IsClosed call.id) := by
  have inDoubt : call.isInDoubt := by unfold callStatus at unknown; unfold Call.isInDoubt; grind
  exact achieves_closing wf hasRoom (failed := false) (by simp [handle, findCall_of_mem wf isOpen inDoubt])

theorem result_closes {call} (isOpen : call ∈ s.calls) (ready : s.callStatus call = .ready) :
    Achieves s (.result call.id false 0) (IsClosed call.id) := by
  have out : call.isOut := by unfold callStatus at ready; unfold Call.isOut; grind
  exact achieves_closing wf hasRoom (failed := false) (by simp [handle, findCall_of_mem wf isOpen out])

theorem decisions_move_on {call} (isOpen : call ∈ s.calls) (waits : s.callStatus call = .approval) :
    Achieves s (.approve call.id none) (HasLeft .approval call.id) ∧
      Achieves s (.deny call.id 0) (IsClosed call.id) := by
  have found := findCall_of_mem (takes := (·.stage = .approval)) wf isOpen (by unfold callStatus at waits; grind)
  refine ⟨achieves wf hasRoom (s.nextStep.queueByDecision { call with approved := true })
    (by simp [handle, found]) fun outcomes _ =>
      HasLeft.advance ?_ (by rw [queueByDecision_eq]; exact fun _ => rfl) outcomes,
    achieves_closing wf hasRoom (failed := false) (by simp [handle, found])⟩
  exact hasLeft_update (changed := { call with stage := .queued, approved := true }) (by simp)

theorem input_starts (agent : ¬s.definition.outside) (phase : s.phase = .idle ∨ s.phase = .finished) :
    Achieves s (.input 0) (·.phase = .model) := by
  refine achieves wf hasRoom (s.nextStep.resetEpisode .model) ?_ fun _ _ => ?_
  · rcases phase with phase | phase <;> simp [handle, nextStep, isInEpisode, agent, phase]
  · simp [advance, advanceTools, resetEpisode, haltFor]

theorem answer_ends_turn (phase : s.phase = .model) (notHalted : s.halt = none) :
    Achieves s (.reply finalAnswer) fun next => next.phase = .check ∨ next.phase = .finished := by
  refine achieves wf hasRoom ((s.nextStep.countReply none).judgeReply finalAnswer)
    (by simp [handle, nextStep, phase, notHalted, finalAnswer, isCountable, Reply.isUsable]) fun _ _ => ?_
  generalize s.nextStep.countReply none = counted
  have answered :
      (counted.judgeReply finalAnswer).phase = .check ∨ (counted.judgeReply finalAnswer).phase = .finished := by
    cases check : counted.definition.check <;> simp [judgeReply, finalAnswer, check]
  rwa [advance_eq_self (by grind) (by grind)]

theorem check_finishes (phase : s.phase = .check) (notHalted : s.halt = none) :
    Achieves s (.check true 0) (·.phase = .finished) :=
  achieves wf hasRoom { s.nextStep with phase := .finished } (by simp [handle, nextStep, phase, notHalted])
    fun _ _ => by rw [advance_eq_self (by simp) (by simp)]

theorem end_finishes (phase : s.phase = .program) (notHalted : s.halt = none) (noCalls : s.calls = []) :
    Achieves s .programEnd (·.phase = .finished) :=
  achieves wf hasRoom { s.nextStep with calls := [], phase := .finished }
    (by simp [handle, nextStep, phase, notHalted, noCalls]) fun _ _ => by rw [advance_eq_self (by simp) (by simp)]

theorem launch_is_taken {call} (phase : s.phase = .program) (notHalted : s.halt = none) (isOpen : call ∈ s.calls)
    (queued : s.callStatus call = .queued) :
    Achieves s (.launch call.id) fun next => HasLeft .queued call.id next ∨ next.halt.isSome := by
  have found := findCall_of_mem (takes := (·.stage = .queued)) wf isOpen (by unfold callStatus at queued; grind)
  refine achieves wf hasRoom (s.nextStep.launch call (call.effect = .read))
    (by simpa [handle, found] using ⟨phase, notHalted⟩) fun _ _ => ?_
  rw [advance_of_program ((launch_phase s.nextStep call _).trans phase)]
  exact applyGates_moves_on _ (s.nextStep.withListedEffect call) _

theorem programReply_starts (outside : s.definition.outside) (phase : s.phase = .finished) :
    Achieves s (.programReply 0 0 none) (·.phase = .program) := by
  have entered : s.nextStep.enterProgram.phase = .program := by simp [enterProgram, nextStep, resetEpisode, *]
  obtain ⟨handled, takes, started⟩ :
      ∃ handled, s.nextStep.handle (.programReply 0 0 none) = some handled ∧ handled.phase = .program := by
    simp only [handle]
    generalize s.nextStep.enterProgram = running at entered
    simp [entered, isCountable, haltFor, countReply]
  exact achieves wf hasRoom handled takes fun _ _ => by rwa [advance_of_program started]

theorem canMoveOn (waits : Waits s) : CanMoveOn s := by
  unfold CanMoveOn status
  cases notHalted : s.halt with
  | some reason => exact ⟨reason, rfl, canLift wf hasRoom notHalted⟩
  | none =>
  simp only [Option.isSome_none, Bool.false_eq_true, if_false, List.any_eq_true, decide_eq_true_eq]
  by_cases unknown : ∃ call ∈ s.calls, s.callStatus call = .unknown
  · rw [if_pos unknown]
    exact ⟨unknown, fun _ => resolve_closes wf hasRoom⟩
  rw [if_neg unknown]
  cases phase : s.phase with
  | idle => exact (input_starts wf hasRoom · (.inl phase))
  | model => exact answer_ends_turn wf hasRoom phase notHalted
  | check => exact check_finishes wf hasRoom phase notHalted
  | finished =>
    dsimp only
    split
    next outside => exact programReply_starts wf hasRoom outside phase
    next agent => exact input_starts wf hasRoom agent (.inr phase)
  | tools | program =>
    dsimp only
    by_cases ready : ∃ call ∈ s.calls, s.callStatus call = .ready
    · rw [if_pos ready]
      exact ⟨ready, fun _ => result_closes wf hasRoom⟩
    by_cases approval : ∃ call ∈ s.calls, s.callStatus call = .approval
    · rw [if_neg ready, if_pos approval]
      exact ⟨approval, fun _ => decisions_move_on wf hasRoom⟩
    rw [if_neg ready, if_neg approval]
    have allQueued (call) (isOpen : call ∈ s.calls) : s.callStatus call = .queued := by
      cases status : s.callStatus call <;> grind
    first
    | -- An agent would have released one of them, or have halted.
      show False
      obtain ⟨call, isOpen, notQueued⟩ := (waits.forCall phase).resolve_left (· notHalted)
      have queued := allQueued call isOpen
      unfold callStatus at queued
      grind
    | dsimp only
      split
      next noCalls => exact end_finishes wf hasRoom phase notHalted noCalls
      next hasCalls =>
        obtain ⟨call, isOpen⟩ := List.exists_mem_of_ne_nil _ hasCalls
        exact ⟨⟨call, isOpen, allQueued call isOpen⟩, fun _ => launch_is_taken wf hasRoom phase notHalted⟩

end
end Reseal
