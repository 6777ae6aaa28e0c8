import Model.History
import Proofs.WellFormed

/-!
# Theorem 2: at most once

A call that is out is `Held`: only a retry queues it again, and no later call can get its id.
-/

namespace Reseal
open State

/--
The id has been used, and its call is out or closed. With `inDoubt`, the call is also not one that this process may run.
-/
structure Held (inDoubt : Prop) (id : CallId) (s : State) : Prop where
  isPast : id.step ≤ s.step
  calls : ∀ call ∈ s.calls, call.id = id → call.isOut ∧ (inDoubt → s.callStatus call = .unknown)

def State.releasedIds (s : State) : List CallId := s.output.released.map (·.id)

theorem Held.ne_of_waiting {inDoubt id s call} (held : Held inDoubt id s) (isOpen : call ∈ s.calls)
    (waits : call.stage = .queued ∨ call.stage = .approval) : call.id ≠ id := fun same => by
  have out := (held.calls call isOpen same).1
  rcases waits with stage | stage <;> simp [Call.isOut, stage] at out

theorem Held.update {inDoubt id s} {changed : Call} (held : Held inDoubt id s) (other : changed.id ≠ id) :
    Held inDoubt id (s.update changed) :=
  ⟨held.isPast, fun call member same =>
    (mem_update member).elim (fun isChanged => absurd (isChanged ▸ same) other) (held.calls call ·.1 same)⟩

theorem Held.move {inDoubt id s next} (held : Held inDoubt id s) (move : Move s next) :
    Held inDoubt id next ∧ (id ∈ next.releasedIds → id ∈ s.releasedIds) := by
  cases move with
  | close => exact ⟨⟨held.isPast, fun call member => held.calls call (mem_close member).1⟩, (·)⟩
  | relist call isOpen queued | gate call isOpen queued =>
    exact ⟨held.update (held.ne_of_waiting (call := call) isOpen (.inl queued)), (·)⟩
  | release call isOpen queued =>
    have other := held.ne_of_waiting isOpen (.inl queued)
    have updated := held.update (changed := { call with stage := .released }) other
    refine ⟨⟨held.isPast, fun found member same => ?_⟩, fun member => (List.mem_cons.mp member).resolve_left other.symm⟩
    simpa [callStatus, release, State.update, same, other.symm] using updated.calls found member same
  | _ => exact ⟨{ held with }, (·)⟩

theorem Held.begins {inDoubt id s event begun} (held : Held inDoubt id s) (notRetried : event ≠ .retry id)
    (begins : Begins s.nextStep event begun) : Held inDoubt id begun := by
  have isPast := Nat.le_succ_of_le held.isPast
  have isOld {call : Call} (isNew : call.id.step = s.step + 1) : call.id ≠ id := by have := held.isPast; grind
  cases begins with
  | input | cancel | programEnd => exact ⟨isPast, fun _ member => absurd member List.not_mem_nil⟩
  | replyWithCalls _ _ _ sound =>
    exact ⟨isPast, fun call member same => absurd same (isOld (soundCalls_step (sound call member).1))⟩
  | approve call edit isOpen waits =>
    rw [queueByDecision_eq]
    exact ⟨isPast, (held.update (by exact held.ne_of_waiting (call := call) isOpen (.inr waits))).calls⟩
  | retry call =>
    rw [queueByDecision_eq]
    exact ⟨isPast, (held.update (by exact fun same => notRetried (congrArg _ same))).calls⟩
  | adopt =>
    refine ⟨isPast, List.forall_mem_map.mpr fun call isOpen => ?_⟩
    unfold Call.adopt
    split
    · exact fun _ => ⟨rfl, fun _ => rfl⟩
    · exact held.calls call isOpen
  | amend => exact ⟨isPast, fun call member => held.calls call (List.mem_ite_nil_right.mp member).2⟩
  | call =>
    exact ⟨isPast, List.forall_mem_append.mpr
      ⟨held.calls, List.forall_mem_singleton.mpr fun same => absurd same (isOld rfl)⟩⟩
  | _ => exact ⟨isPast, held.calls⟩

theorem Held.restart {inDoubt id s} (held : Held inDoubt id s) : Held inDoubt id s.restart :=
  ⟨held.isPast, fun call isOpen same => by
    have := held.calls call isOpen same
    simp only [callStatus, State.restart] at *
    grind⟩

theorem releases_cons (event) (s : State) (past) :
    releases (⟨event, s.output⟩ :: past) = s.releasedIds ++ releases past := rfl

theorem kept_held (inDoubt id) :
    Kept fun history s => .retry id ∉ events history → Held inDoubt id s ∧ id ∉ releases history where
  restart := fun holds notRetried => (holds notRetried).imp_left Held.restart
  enter := fun _ _ holds notRetried => (holds notRetried).imp_left fun held => ⟨held.isPast, by simp [resetEpisode]⟩
  begins := fun _ holds begins notRetried => by
    have ⟨notNow, notBefore⟩ := not_or.mp (mt List.mem_cons.mpr notRetried)
    refine ⟨(holds notBefore).1.begins (Ne.symm notNow) begins, ?_⟩
    rw [begins.output]
    exact (holds notBefore).2
  move := fun _ holds _ move notRetried => by
    have ⟨held, unreleased⟩ := holds notRetried
    simp only [releases_cons, List.mem_append] at *
    exact ⟨(held.move move).1, mt (Or.imp_left (held.move move).2) unreleased⟩

theorem Held.stays {inDoubt id s} (wf : WellFormed s) (held : Held inDoubt id s) (more)
    (notRetried : .retry id ∉ events (play s more).history) :
    Held inDoubt id (play s more).state ∧ id ∉ releases (play s more).history :=
  ((kept_held inDoubt id).play wf (fun _ => ⟨held, by simp [releases]⟩) more).2 notRetried

/-- The calls that the latest step released are distinct, and each is now held. -/
theorem kept_releases_held : Kept fun history s => ∀ latest ∈ history.head?,
    (latest.output.released.map (·.id)).Nodup ∧ ∀ id ∈ latest.output.released.map (·.id), Held False id s where
  restart := fun holds latest isLatest =>
    (holds latest isLatest).imp_right fun held id member => (held id member).restart
  enter := fun _ _ holds latest isLatest => (holds latest isLatest).imp_right fun held id member =>
    ⟨(held id member).isPast, by simp [resetEpisode]⟩
  begins := fun _ _ begins => by simp [begins.output, nextStep]
  move := by
    rintro _ s _ next wf holds - move _ ⟨⟩
    have ⟨distinct, held⟩ := holds _ rfl
    have stillHeld (id member) := ((held id member).move move).1
    cases move with
    | release call isOpen queued =>
      refine ⟨List.nodup_cons.mpr ⟨fun member => (held _ member).ne_of_waiting isOpen (.inl queued) rfl, distinct⟩,
        List.forall_mem_cons.mpr ⟨⟨wf.idsArePast call isOpen, fun found member same => ?_⟩, stillHeld⟩⟩
      rcases mem_update (s := s) member with rfl | ⟨-, other⟩
      · exact ⟨rfl, False.elim⟩
      · exact absurd same other
    | _ => exact ⟨distinct, stillHeld⟩

theorem released_once {first inputs latest past} (isLatest : (play (start first) inputs).history = latest :: past) :
    (releases [latest]).Nodup ∧ ∀ id ∈ releases [latest], ∀ more,
      .retry id ∉ events (play (play (start first) inputs).state more).history →
      id ∉ releases (play (play (start first) inputs).state more).history := by
  have ⟨wf, holds⟩ := kept_releases_held.play (wellFormed_start first) (by simp) inputs
  have ⟨distinct, held⟩ := holds latest (by simp [isLatest])
  rw [show releases [latest] = latest.output.released.map (·.id) by simp [releases]]
  exact ⟨distinct, fun id member more notRetried => ((held id member).stays wf more notRetried).2⟩

/-- The conclusion of the theorems about restarts and forks. -/
theorem Held.staysUnknown {id s} (wf : WellFormed s) (held : Held True id s) (more)
    (notRetried : .retry id ∉ events (play s more).history) :
    id ∉ releases (play s more).history ∧
      ∀ call ∈ (play s more).state.calls, call.id = id → (play s more).state.callStatus call = .unknown :=
  have ⟨held, unreleased⟩ := held.stays wf more notRetried
  ⟨unreleased, fun call isOpen same => (held.calls call isOpen same).2 trivial⟩

theorem held_after_restart {s : State} {call} (wf : WellFormed s) (isOpen : call ∈ s.calls)
    (write : call.effect = .write) (released : call.stage = .released) : Held True call.id s.restart :=
  ⟨wf.idsArePast call isOpen, fun found member same => by
    cases wf.idsAreUnique found member call isOpen same
    simp [Call.isOut, callStatus, State.restart, write, released]⟩

theorem held_after_adoption {s : State} {call} (wf : WellFormed s) (hasRoom : s.step < countMax)
    (isOpen : call ∈ s.calls) (needs : call.needsAdoption) (outcomes) :
    ∃ copy, step s s.step .adopt outcomes = some copy ∧ Held True call.id copy ∧ call.id ∉ copy.releasedIds := by
  let adopted : State := { s.nextStep with calls := s.calls.map Call.adopt }
  have takes : s.nextStep.calls.any Call.needsAdoption := List.any_eq_true.mpr ⟨call, isOpen, needs⟩
  have handled : s.nextStep.handle .adopt = some adopted := by simp only [handle, takes]; rfl
  refine ⟨_, step_eq_some.mpr ⟨⟨rfl, hasRoom⟩, _, handled, rfl⟩, ?_⟩
  refine (moves_advance (s := adopted) (fun _ => rfl) outcomes).preserve
    (P := fun s => Held True call.id s ∧ call.id ∉ s.releasedIds) ⟨?_, List.not_mem_nil⟩
    fun ⟨held, unreleased⟩ _ move => (held.move move).imp_right (mt · unreleased)
  refine ⟨Nat.le_succ_of_le (wf.idsArePast call isOpen), List.forall_mem_map.mpr fun found member same => ?_⟩
  cases wf.idsAreUnique found member call isOpen (by simpa using same)
  simp [Call.adopt, needs, Call.isOut, callStatus]

end Reseal
