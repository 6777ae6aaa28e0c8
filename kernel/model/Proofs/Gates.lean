import Model.History
import Proofs.WellFormed

/-!
# Theorem 1: modes and approvals

Every open call has a `Provenance` in the history, and a call is released only if that provenance is `Permitted`.
-/

namespace Reseal
open State

/-- The conclusion of theorem 1. -/
def Permitted (first : Definition) (log : List Event) (action : Action) : Prop :=
  let definition := inForce first log
  (definition.mode = .chat → action.effect = .read) ∧
  ∃ asked, askedFor first action.id log = some asked ∧ HasEffect first log asked action.effect ∧
    let wanted := { asked with effect := action.effect }
    (∃ edit, .approve action.id edit ∈ log ∧ action = wanted.withEdit edit) ∨
      (action = wanted ∧ definition.permission action.tool action.effect = .runs)

structure Provenance (first : Definition) (log : List Event) (definition : Definition) (call : Call) : Prop where
  asked : ∃ effect, askedFor first call.id log = some { call.toAction with effect } ∧
    (call.effect = effect ∨ WasListed first log call.tool call.effect)
  ofAgent : definition.outside = false →
    definition.permission call.tool call.effect ≠ .refused ∧ definition.effectOf call.tool = some call.effect
  decided : (∃ edit, .approve call.id edit ∈ log ∧ call.edited = edit.map (·.arguments)) ∨
    (call.edited = none ∧ call.approved = false ∧
      (definition.outside = false → call.stage = .approval ∨ definition.permission call.tool call.effect = .runs))

structure Gated (first : Definition) (log : List Event) (s : State) : Prop where
  step : s.step = log.length
  definition : s.definition = inForce first log
  calls : ∀ call ∈ s.calls, Provenance first log s.definition call

theorem Provenance.later {first log definition call} (provenance : Provenance first log definition call)
    (isPast : call.id.step ≤ log.length) (event) : Provenance first (event :: log) definition call := by
  obtain ⟨⟨effect, asked, source⟩, ofAgent, decided⟩ := provenance
  refine ⟨⟨effect, by rw [askedFor, if_neg (by omega), asked], ?_⟩, ofAgent, ?_⟩
  · exact source.imp_right fun ⟨definition, wasInForce, listed⟩ => ⟨definition, wasInForce.imp_right (.tail _), listed⟩
  · exact decided.imp_left fun ⟨edit, approved, edited⟩ => ⟨edit, .tail _ approved, edited⟩

theorem inForce_mem (first log) : inForce first log = first ∨ .amend (inForce first log) ∈ log := by
  fun_induction inForce first log with
  | case1 => exact .inl rfl
  | case2 => exact .inr (.head _)
  | case3 _ _ _ ih => exact ih.imp_right (.tail _)

theorem Provenance.withStage {first log definition call} (provenance : Provenance first log definition call)
    (decided : call.stage ≠ .approval) (stage) : Provenance first log definition { call with stage } :=
  ⟨provenance.asked, provenance.ofAgent, provenance.decided.imp id fun ⟨unedited, unapproved, runs⟩ =>
    ⟨unedited, unapproved, fun agent => .inr ((runs agent).resolve_left decided)⟩⟩

theorem forall_update {P : Call → Prop} {s : State} {changed} (others : ∀ call ∈ s.calls, P call) (holds : P changed) :
    ∀ call ∈ (s.update changed).calls, P call := fun call member =>
  (mem_update member).elim (· ▸ holds) fun unchanged => others call unchanged.1

theorem Gated.begins {first log s event begun} (wf : WellFormed s) (gated : Gated first log s)
    (begins : Begins s.nextStep event begun) : Gated first (event :: log) begun := by
  have old (call) (isOpen : call ∈ s.calls) : Provenance first (event :: log) s.definition call :=
    (gated.calls call isOpen).later (gated.step ▸ wf.idsArePast call isOpen) event
  have step : s.step + 1 = log.length + 1 := congrArg _ gated.step
  cases begins with
  | input | cancel | programEnd => exact ⟨step, gated.definition, fun _ member => absurd member List.not_mem_nil⟩
  | replyWithCalls reply calls phase sound =>
    refine ⟨step, gated.definition, fun call member => ?_⟩
    obtain ⟨source, effect, position, known, same⟩ := mem_soundCalls (sound call member).1
    refine ⟨⟨call.effect, ?_, .inl rfl⟩, fun _ => ⟨(sound call member).2, ?_⟩, .inr ?_⟩ <;> rw [same]
    · simp only [nextStep] at known
      simp [askedFor, nextStep, gated.step, Event.asksFor, position, ← gated.definition, known]
    · exact known
    · refine ⟨rfl, rfl, fun _ => ?_⟩
      dsimp only
      split
      next runs => exact .inr runs
      next => exact .inl rfl
  | approve call edit isOpen =>
    rw [queueByDecision_eq]
    refine ⟨step, gated.definition, forall_update (s := s) old
      ⟨(old call isOpen).asked, (old call isOpen).ofAgent, .inl ?_⟩⟩
    cases edit with
    | some edit => exact ⟨some edit, .head _, rfl⟩
    | none =>
      rcases (old call isOpen).decided with earlier | ⟨unedited, -⟩
      · exact earlier
      · exact ⟨none, .head _, unedited⟩
  | retry call isOpen inDoubt =>
    rw [queueByDecision_eq]
    have queued := (old call isOpen).withStage (by intro stage; simp [Call.isInDoubt, stage] at inDoubt) .queued
    exact ⟨step, gated.definition, forall_update (s := s) old queued⟩
  | adopt =>
    refine ⟨step, gated.definition, List.forall_mem_map.mpr fun call isOpen => ?_⟩
    unfold Call.adopt
    split
    next needs => exact (old call isOpen).withStage (by intro stage; simp [Call.needsAdoption, stage] at needs) _
    next => exact old call isOpen
  | amend definition sameLoop =>
    refine ⟨step, rfl, fun call member => ?_⟩
    have ⟨outside, isOpen⟩ : s.nextStep.definition.outside = true ∧ call ∈ s.nextStep.calls := by simpa using member
    exact ⟨(old call isOpen).asked, by simp [sameLoop, outside], (old call isOpen).decided.imp id
      fun ⟨unedited, unapproved, _⟩ => ⟨unedited, unapproved, by simp [sameLoop, outside]⟩⟩
  | call tool declared arguments _ phase =>
    refine ⟨step, gated.definition, List.forall_mem_append.mpr ⟨old, List.forall_mem_singleton.mpr ?_⟩⟩
    have outside := wf.programIsOutside phase
    refine ⟨⟨declared, ?_, .inl rfl⟩, by simp [nextStep, outside], .inr (by simp [programCall, nextStep, outside])⟩
    simp [askedFor, programCall, nextStep, gated.step, Event.asksFor]
  | _ => exact ⟨step, gated.definition, old⟩

theorem Gated.move {first log s next} (wf : WellFormed s) (gated : Gated first log s) (move : Move s next) :
    Gated first log next := by
  refine ⟨move.step ▸ gated.step, move.definition ▸ gated.definition, ?_⟩
  cases move with
  | close => exact fun call member => gated.calls call (mem_close member).1
  | relist call isOpen _ phase =>
    have outside := wf.programIsOutside phase
    obtain ⟨⟨effect, asked, source⟩, -, decided⟩ := gated.calls call isOpen
    refine forall_update (s := s) gated.calls ⟨⟨effect, asked, ?_⟩, by simp [update, outside],
      decided.imp_right fun ⟨unedited, unapproved, _⟩ => ⟨unedited, unapproved, by simp [update, outside]⟩⟩
    cases listed : s.definition.effectOf call.tool <;> simp only [withListedEffect, listed]
    · exact source
    · exact .inr ⟨s.definition, gated.definition ▸ inForce_mem first log, listed⟩
  | gate call isOpen queued | release call isOpen queued =>
    exact forall_update (s := s) gated.calls ((gated.calls call isOpen).withStage (by simp [queued]) _)
  | _ => exact gated.calls

theorem Gated.permits {first log s call} (wf : WellFormed s) (gated : Gated first log s) (isOpen : call ∈ s.calls)
    (queued : call.stage = .queued) (admitted : s.Admits call) : Permitted first log call.action := by
  obtain ⟨⟨effect, asked, source⟩, ofAgent, decided⟩ := gated.calls call isOpen
  have agent : s.phase = .tools → s.definition.outside = false := by have := wf.outsidePhase; grind
  have allowed : s.permission call ≠ .refused := admitted.elim (fun phase => (ofAgent (agent phase)).1) (·.1)
  have isListed : ∀ listed, s.definition.effectOf call.tool = some listed → call.effect = listed :=
    admitted.elim (fun phase => by simp [(ofAgent (agent phase)).2]) (·.2.2)
  unfold Permitted HasEffect
  rw [← gated.definition]
  refine ⟨fun chat => ?_, _, asked, ⟨isListed, source⟩, ?_⟩
  · simp only [permission, Definition.permission] at allowed
    simp only [Call.action]
    grind
  rcases decided with ⟨edit, approved, edited⟩ | ⟨unedited, unapproved, runs⟩
  · exact .inl ⟨edit, approved, by simp [Call.action, Action.withEdit, edited]⟩
  refine .inr ⟨by simp [Call.action, unedited], show s.permission call = .runs from ?_⟩
  rcases admitted with phase | ⟨-, needsApproval, -⟩
  · exact (runs (agent phase)).resolve_left (by simp [queued])
  · cases permission : s.permission call <;> simp_all

theorem kept_gates (first) : Kept fun history s => Gated first (events history) s ∧
    ∀ latest ∈ history.head?, ∀ action ∈ latest.output.released, Permitted first (events history) action where
  restart := fun ⟨gated, permitted⟩ => ⟨{ gated with }, permitted⟩
  enter := fun _ _ ⟨gated, permitted⟩ => ⟨{ gated with calls := by simp [resetEpisode] }, permitted⟩
  begins := fun wf ⟨gated, _⟩ begins => ⟨gated.begins wf begins, by simp [begins.output, nextStep]⟩
  move := fun wf ⟨gated, permitted⟩ _ move => ⟨gated.move wf move, by
    rintro _ ⟨⟩
    have earlier := permitted _ rfl
    cases move with
    | release call isOpen queued _ admitted =>
      exact List.forall_mem_cons.mpr ⟨gated.permits wf isOpen queued admitted, earlier⟩
    | _ => exact earlier⟩

theorem releases_are_permitted {first inputs latest past action}
    (isLatest : (play (start first) inputs).history = latest :: past) (released : action ∈ latest.output.released) :
    Permitted first (events (latest :: past)) action := by
  have holds := ((kept_gates first).play (wellFormed_start first) ⟨⟨rfl, rfl, by simp [start]⟩, by simp⟩ inputs).2.2
  rw [isLatest] at holds
  exact holds latest rfl action released

end Reseal
