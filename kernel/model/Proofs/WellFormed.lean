import Proofs.Moves

/-!
# Facts that hold in every state, and how to prove more of them

The other proofs rely on `WellFormed`. Each shows that its own invariant is `Kept`.
-/

namespace Reseal
open State

structure WellFormed (s : State) : Prop where
  idsArePast : ∀ call ∈ s.calls, call.id.step ≤ s.step
  idsAreUnique : ∀ one ∈ s.calls, ∀ other ∈ s.calls, one.id = other.id → one = other
  callsHavePhase : s.calls ≠ [] → s.phase = .tools ∨ s.phase = .program
  outsidePhase : s.definition.outside = true → s.phase = .idle ∨ s.phase = .finished ∨ s.phase = .program
  programIsOutside : s.phase = .program → s.definition.outside = true
  haltIsJustified : ∀ reason, s.halt = some reason → s.IsRunning ∧ s.Justifies reason

theorem WellFormed.running {s : State} (wf : WellFormed s) (hasCalls : s.calls ≠ []) : s.IsRunning :=
  .inr (wf.callsHavePhase hasCalls)

theorem mem_update {s : State} {changed call} (member : call ∈ (s.update changed).calls) :
    call = changed ∨ (call ∈ s.calls ∧ call.id ≠ changed.id) := by
  simp only [update, List.mem_map] at member
  grind

theorem mem_close {s : State} {id call} (member : call ∈ (s.close id).calls) : call ∈ s.calls ∧ call.id ≠ id := by
  simpa [close] using member

@[simp] theorem adopt_toAction (call : Call) : call.adopt.toAction = call.toAction := by
  unfold Call.adopt
  split <;> rfl

theorem mem_soundCalls {s : State} {written call} (member : call ∈ s.soundCalls written) :
    ∃ source effect, written[call.id.index]? = some source ∧ s.definition.effectOf source.tool = some effect ∧
      call = { source with
        id := ⟨s.step, call.id.index⟩, effect
        stage := if s.definition.permission source.tool effect = .runs then .queued else .approval } := by
  obtain ⟨⟨source, index⟩, position, read⟩ := List.mem_filterMap.mp member
  simp only [readCall, Option.bind_eq_bind, Option.bind_eq_some_iff, Option.some.injEq] at read
  obtain ⟨effect, known, -, -, rfl⟩ := read
  exact ⟨source, effect, List.mem_zipIdx_iff_getElem?.mp position, known, rfl⟩

theorem soundCalls_step {s : State} {written call} (member : call ∈ s.soundCalls written) : call.id.step = s.step := by
  obtain ⟨_, _, -, -, same⟩ := mem_soundCalls member
  rw [same]

theorem WellFormed.update {s : State} (wf : WellFormed s) {call changed : Call} (isOpen : call ∈ s.calls)
    (sameId : changed.id = call.id) : WellFormed (s.update changed) :=
  { wf with
    idsArePast := fun other member => by
      rcases mem_update member with rfl | ⟨member, -⟩
      · exact sameId ▸ wf.idsArePast call isOpen
      · exact wf.idsArePast other member
    idsAreUnique := fun one first other second => by
      have := mem_update first
      have := mem_update second
      have := wf.idsAreUnique one
      grind
    callsHavePhase := fun _ => wf.callsHavePhase (List.ne_nil_of_mem isOpen) }

theorem WellFormed.move {s next : State} (wf : WellFormed s) (running : s.IsRunning) (move : Move s next) :
    WellFormed next := by
  cases move with
  | halt reason _ justified => exact { wf with haltIsJustified := by rintro _ ⟨⟩; exact ⟨running, justified⟩ }
  | remember | correct | countLocalCall => exact { wf with }
  | close id =>
    exact { wf with
      idsArePast := fun call member => wf.idsArePast call (mem_close member).1
      idsAreUnique := fun _ first _ second => wf.idsAreUnique _ (mem_close first).1 _ (mem_close second).1
      callsHavePhase := fun hasCalls => wf.callsHavePhase fun isEmpty => hasCalls (by simp [close, isEmpty]) }
  | relist call isOpen | gate call isOpen => exact wf.update isOpen rfl
  | release call isOpen => exact { wf.update (changed := { call with stage := .released }) isOpen rfl with }
  | closeTurn phase isEmpty =>
    exact { wf with
      callsHavePhase := fun hasCalls => absurd isEmpty hasCalls
      outsidePhase := fun outside => by simpa [phase] using wf.outsidePhase outside
      programIsOutside := by simp
      haltIsJustified := fun reason halted => ⟨.inl rfl, (wf.haltIsJustified reason halted).2⟩ }

theorem WellFormed.countReply {s : State} (wf : WellFormed s) (usage) : WellFormed (s.countReply usage) :=
  { wf with
    haltIsJustified := fun reason halted => by
      have ⟨running, justified⟩ := wf.haltIsJustified reason halted
      refine ⟨running, ?_⟩
      cases reason with
      | unmetered => exact ⟨by simp [State.countReply, justified.1], justified.2⟩
      | _ => exact justified }

/-- A run that has neither a halt nor an open call may enter any phase of its kind of loop. -/
theorem WellFormed.ofCalm {s : State} (notHalted : s.halt = none) (noCalls : s.calls = [])
    (outsidePhase : s.definition.outside = true → s.phase = .idle ∨ s.phase = .finished ∨ s.phase = .program)
    (programIsOutside : s.phase = .program → s.definition.outside = true) : WellFormed s :=
  ⟨by simp [noCalls], by simp [noCalls], by simp [noCalls], outsidePhase, programIsOutside, by simp [notHalted]⟩

theorem WellFormed.nextStep {s : State} (wf : WellFormed s) : WellFormed s.nextStep :=
  { wf with idsArePast := fun call member => Nat.le_succ_of_le (wf.idsArePast call member) }

theorem WellFormed.inAgentPhase {s : State} (wf : WellFormed s) (phase : s.phase = .model ∨ s.phase = .check) :
    s.calls = [] ∧ s.definition.outside = false := by
  have := wf.callsHavePhase
  have := wf.outsidePhase
  grind

theorem WellFormed.notHaltedInCheck {s : State} (wf : WellFormed s) (phase : s.phase = .check) : s.halt = none :=
  Option.eq_none_iff_forall_ne_some.mpr fun reason halted => by
    simpa [IsRunning, phase] using (wf.haltIsJustified reason halted).1

theorem WellFormed.begins {s begun : State} {event} (wf : WellFormed s)
    (isFresh : ∀ call ∈ s.calls, call.id.step < s.step) (begins : Begins s event begun) : WellFormed begun := by
  cases begins with
  | input _ agent => exact .ofCalm rfl rfl (by simp [resetEpisode, agent]) (by simp [resetEpisode])
  | reply _ _ _ phase notHalted allowed =>
    have ⟨noCalls, agent⟩ := wf.inAgentPhase (.inl phase)
    exact .ofCalm notHalted noCalls (by simp [State.countReply, agent]) (absurd · allowed)
  | replyWithCalls reply calls phase sound =>
    have ⟨_, agent⟩ := wf.inAgentPhase (.inl phase)
    refine ⟨fun call member => Nat.le_of_eq (soundCalls_step (sound call member).1), ?_, fun _ => .inl rfl,
      by simp [State.countReply, agent], by simp,
      fun reason halted => ⟨.inr (.inl rfl), ((wf.countReply reply.usage).haltIsJustified reason halted).2⟩⟩
    intro one first other second sameId
    obtain ⟨_, _, oneSource, oneEffect, oneIs⟩ := mem_soundCalls (sound one first).1
    obtain ⟨_, _, otherSource, otherEffect, otherIs⟩ := mem_soundCalls (sound other second).1
    rw [sameId] at oneSource oneIs
    cases oneSource.symm.trans otherSource
    cases oneEffect.symm.trans otherEffect
    exact oneIs.trans otherIs.symm
  | checkPassed _ phase | checkFailed _ phase =>
    have ⟨noCalls, agent⟩ := wf.inAgentPhase (.inr phase)
    exact .ofCalm (wf.notHaltedInCheck phase) noCalls (by simp [startActivation, spend, agent]) (by simp)
  | resume => exact { wf with haltIsJustified := by simp }
  | result | deny | resolve | request | launch => exact { wf with }
  | approve call edit isOpen =>
    rw [queueByDecision_eq]
    exact { wf.update (changed := { call with
        edited := (edit.map (·.arguments)).or call.edited, stage := .queued, approved := true })
      isOpen rfl with }
  | retry call isOpen =>
    rw [queueByDecision_eq]
    exact { wf.update (changed := { call with stage := .queued }) isOpen rfl with }
  | grant =>
    refine { wf with haltIsJustified := fun reason halted => ?_ }
    simp only [State.grant, Option.ite_none_left_eq_some] at halted
    obtain rfl : reason = .repeatedFailure := by simpa [isHaltedByBudget, halted.2] using halted.1
    exact ⟨(wf.haltIsJustified _ halted.2).1, trivial⟩
  | cancel => exact .ofCalm rfl rfl (fun _ => .inl rfl) (by simp [resetEpisode])
  | adopt =>
    refine { wf with idsArePast := ?_, idsAreUnique := ?_, callsHavePhase := by simpa using wf.callsHavePhase }
    · simpa using wf.idsArePast
    · simp only [List.forall_mem_map, adopt_toAction]
      exact fun one first other second sameId => congrArg _ (wf.idsAreUnique one first other second sameId)
  | amend definition sameLoop =>
    have ⟨_, _, _, _, _, _⟩ := wf
    constructor <;> dsimp only <;> grind
  | programReply => exact wf.countReply _
  | call _ _ _ _ phase =>
    have := wf.idsAreUnique
    refine { wf with idsArePast := ?_, idsAreUnique := ?_, callsHavePhase := fun _ => .inr phase } <;>
      dsimp only [programCall] <;> grind
  | programEnd _ notHalted => exact .ofCalm notHalted rfl (by simp) (by simp)

/-- An invariant of a history and a state. Within a step, the history ends in the event and its output so far. -/
structure Kept (P : List Sealed → State → Prop) : Prop where
  restart : ∀ {history s}, P history s → P history s.restart
  enter : ∀ {history s}, s.definition.outside = true → s.phase = .finished → P history s →
    P history (s.resetEpisode .program)
  begins : ∀ {history s event begun}, WellFormed s → P history s → Begins s.nextStep event begun →
    P (⟨event, begun.output⟩ :: history) begun
  move : ∀ {past s event next}, WellFormed s → P (⟨event, s.output⟩ :: past) s → s.IsRunning → Move s next →
    P (⟨event, next.output⟩ :: past) next

theorem Kept.step {P} (kept : Kept P) {history s answers event outcomes next} (wf : WellFormed s) (holds : P history s)
    (accepted : step s answers event outcomes = some next) :
    WellFormed next ∧ P (⟨event, next.output⟩ :: history) next := by
  obtain ⟨entered, begun, isEntered, begins, moves⟩ := step_spec accepted wf.running
  have ⟨wf, holds⟩ : WellFormed entered ∧ P history entered := by
    rcases isEntered with rfl | rfl
    · exact ⟨wf, holds⟩
    unfold enterProgram
    split
    next over => exact ⟨.ofCalm rfl rfl (fun _ => .inr (.inr rfl)) fun _ => over.1, kept.enter over.1 over.2 holds⟩
    next => exact ⟨wf, holds⟩
  refine moves.preserve (P := fun s => WellFormed s ∧ P (⟨event, s.output⟩ :: history) s) ⟨?_, ?_⟩ ?_
  · exact wf.nextStep.begins (fun call member => Nat.lt_succ_of_le (wf.idsArePast call member)) begins
  · exact kept.begins wf holds begins
  · exact fun ⟨wf, holds⟩ running move => ⟨wf.move running move, kept.move wf holds running move⟩

theorem play_induction {P : List Sealed → State → Prop} {s : State} (inputs) (holds : P [] s)
    (restarts : ∀ {history s}, P history s → P history s.restart)
    (steps : ∀ {history s answers event outcomes next}, P history s → step s answers event outcomes = some next →
      P (⟨event, next.output⟩ :: history) next) : P (play s inputs).history (play s inputs).state := by
  refine List.foldlRecOn (motive := fun run : Run => P run.history run.state) inputs _ holds fun run holds input _ => ?_
  cases input with
  | restart => exact restarts holds
  | event =>
    simp only [Run.feed]
    split
    next accepted => exact steps holds accepted
    next => exact holds

theorem WellFormed.restart {s : State} (wf : WellFormed s) : WellFormed s.restart := { wf with }

theorem Kept.play {P} (kept : Kept P) {s : State} (wf : WellFormed s) (holds : P [] s) (inputs) :
    WellFormed (play s inputs).state ∧ P (play s inputs).history (play s inputs).state :=
  play_induction (P := fun history s => WellFormed s ∧ P history s) inputs ⟨wf, holds⟩
    (fun ⟨wf, holds⟩ => ⟨wf.restart, kept.restart holds⟩) fun ⟨wf, holds⟩ => kept.step wf holds

theorem kept_true : Kept fun _ _ => True := by constructor <;> intros <;> trivial

theorem WellFormed.step {s next : State} {answers event outcomes} (wf : WellFormed s)
    (accepted : step s answers event outcomes = some next) : WellFormed next :=
  (kept_true.step (history := []) wf trivial accepted).1

theorem wellFormed_start (first) : WellFormed (start first) :=
  .ofCalm rfl rfl (by simp +contextual [start]) (by simp [start])

theorem wellFormed_play (first inputs) : WellFormed (play (start first) inputs).state :=
  (kept_true.play (wellFormed_start first) trivial inputs).1

theorem Begins.output {s begun : State} {event} (begins : Begins s event begun) : begun.output = s.output := by
  cases begins <;> first | rfl | (rw [queueByDecision_eq]; rfl)

theorem Begins.step {s begun : State} {event} (begins : Begins s event begun) : begun.step = s.step := by
  cases begins <;> first | rfl | (rw [queueByDecision_eq]; rfl)

theorem Move.step {s next : State} (move : Move s next) : next.step = s.step := by cases move <;> rfl

theorem Move.definition {s next : State} (move : Move s next) : next.definition = s.definition := by cases move <;> rfl

end Reseal
