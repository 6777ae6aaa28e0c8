import Model.Step

/-!
# A step as a series of small changes

Every step is one `Begins`, which records what the event says, and then any number of `Move`s. Each carries the
conditions under which the model makes it. An invariant then only has to survive these few changes, and no other proof
has to follow the model's control flow.
-/

namespace Reseal
open State

/-- The phases in which a run may spend or halt. -/
def State.IsRunning (s : State) : Prop := s.phase = .model ∨ s.phase = .tools ∨ s.phase = .program

/-- What a reason to halt says is true of the state. -/
def State.Justifies (s : State) : Halt → Prop
  | .budget budget allowed found => allowed = s.allowed budget ∧ allowed < found ∧ found ≤ countMax
  | .unmetered budget => s.unmetered ∧ (s.definition.budget budget).isSome ∧ (budget = .tokens ∨ budget = .cost)
  | .repeatedFailure => True

/-- The gates of an outside loop let the call through. An agent's calls passed theirs before they were queued. -/
def State.Admits (s : State) (call : Call) : Prop :=
  s.phase = .tools ∨ (s.permission call ≠ .refused ∧ (s.permission call = .needsApproval → call.approved) ∧
    ∀ listed, s.definition.effectOf call.tool = some listed → call.effect = listed)

inductive Move (s : State) : State → Prop
  | halt (reason : Halt) : s.halt = none → s.Justifies reason → Move s { s with halt := some reason }
  | remember (failed failedBefore) : Move s { s with failed, failedBefore }
  | correct : s.output.released = [] → Move s s.correct
  | countLocalCall : s.exceeded .localCalls 1 = none → Move s s.countLocalCall
  | close (id) : Move s (s.close id)
  | relist (call) : call ∈ s.calls → call.stage = .queued → s.phase = .program →
    Move s (s.update (s.withListedEffect call))
  | gate (call) : call ∈ s.calls → call.stage = .queued → s.phase = .program →
    Move s (s.update { call with stage := .approval })
  | release (call) : call ∈ s.calls → call.stage = .queued → s.releaseBlocked = none → s.Admits call →
    Move s (s.release call)
  | closeTurn : s.phase = .tools → s.calls = [] → Move s { s with phase := .model }

inductive Moves (s : State) : State → Prop
  | refl : Moves s s
  | tail {middle last} : Moves s middle → middle.IsRunning → Move middle last → Moves s last

inductive Begins (s : State) : Event → State → Prop
  | input (bytes) : s.definition.outside = false → Begins s (.input bytes) (s.resetEpisode .model)
  | reply (reply : Reply) (phase failedBefore) : s.phase = .model → s.halt = none → phase ≠ .program →
    Begins s (.reply reply) { s.countReply reply.usage with phase, failedBefore }
  | replyWithCalls (reply : Reply) (calls) : s.phase = .model →
    (∀ call ∈ calls, call ∈ s.soundCalls reply.calls ∧ s.permission call ≠ .refused) →
    Begins s (.reply reply) { s.countReply reply.usage with phase := .tools, calls }
  | checkPassed (bytes) : s.phase = .check → Begins s (.check true bytes) { s with phase := .finished }
  | checkFailed (bytes) : s.phase = .check →
    Begins s (.check false bytes) { (s.spend .failedChecks 1).startActivation with phase := .model }
  | resume : Begins s .resume { s with halt := none }
  | result (id failed bytes) : s.calls ≠ [] → Begins s (.result id failed bytes) s.startActivation
  | deny (id bytes) : s.calls ≠ [] → Begins s (.deny id bytes) s.startActivation
  | resolve (id failed bytes) : s.calls ≠ [] → Begins s (.resolve id failed bytes) s.startActivation
  | approve (call edit) : call ∈ s.calls → call.stage = .approval →
    Begins s (.approve call.id edit)
      (s.queueByDecision { call with edited := (edit.map (·.arguments)).or call.edited, approved := true })
  | retry (call) : call ∈ s.calls → call.isInDoubt → Begins s (.retry call.id) (s.queueByDecision call)
  | grant (budget amount) : s.isInEpisode → Begins s (.grant budget amount) (s.grant budget amount)
  | cancel : Begins s .cancel (s.resetEpisode .idle)
  | adopt : Begins s .adopt { s with calls := s.calls.map Call.adopt }
  | amend (definition : Definition) : definition.outside = s.definition.outside →
    Begins s (.amend definition) { s with
      definition, halt := none
      calls := if s.definition.outside then s.calls else []
      phase := if s.phase = .check ∧ ¬definition.check then .finished else s.phase }
  | request : s.phase = .program → Begins s .request s
  | programReply (message original usage) : s.phase = .program →
    Begins s (.programReply message original usage) (s.countReply usage)
  | call (tool declared arguments bytes) : s.phase = .program →
    Begins s (.call tool declared arguments bytes)
      { s with calls := s.calls ++ [s.programCall tool declared arguments] }
  | launch (id) : Begins s (.launch id) s
  | programEnd : s.phase = .program → s.halt = none → Begins s .programEnd { s with calls := [], phase := .finished }

theorem Moves.one {s last} (running : s.IsRunning) (move : Move s last) : Moves s last := .tail .refl running move

theorem Moves.trans {s middle last} (before : Moves s middle) (after : Moves middle last) : Moves s last := by
  induction after with
  | refl => exact before
  | tail _ running move ih => exact .tail ih running move

theorem Moves.preserve {P : State → Prop} {s last} (moves : Moves s last) (holds : P s)
    (keeps : ∀ {s next}, P s → s.IsRunning → Move s next → P next) : P last := by
  induction moves with
  | refl => exact holds
  | tail _ running move ih => exact keeps ih running move

/-! ## Every reason to halt is justified -/

def State.JustifiesAny (s : State) (reason : Option Halt) : Prop := ∀ halt, reason = some halt → s.Justifies halt

theorem State.JustifiesAny.orElse {s : State} {one other} (first : s.JustifiesAny one) (second : s.JustifiesAny other) :
    s.JustifiesAny (one <|> other) := by
  cases one <;> simpa

theorem add_le_countMax (count more) : add count more ≤ countMax := by
  unfold add
  omega

theorem justifies_exceeded (s : State) (budget more) : s.JustifiesAny (s.exceeded budget more) := by
  simp only [JustifiesAny, exceeded, Option.ite_none_left_eq_some, Option.some.injEq]
  rintro _ ⟨tooMuch, rfl⟩
  exact ⟨rfl, by omega, add_le_countMax _ _⟩

theorem justifies_unenforceable (s : State) (budget) (metered : budget = .tokens ∨ budget = .cost) :
    s.JustifiesAny (s.unenforceable budget) := by
  simp only [JustifiesAny, unenforceable, Option.ite_none_right_eq_some, Option.some.injEq]
  rintro _ ⟨⟨unmetered, isOn⟩, rfl⟩
  exact ⟨unmetered, isOn, metered⟩

theorem justifies_overspent (s : State) : s.JustifiesAny s.overspent :=
  (justifies_exceeded _ _ _).orElse <| (justifies_exceeded _ _ _).orElse <| (justifies_exceeded _ _ _).orElse <|
    (justifies_unenforceable _ _ (.inl rfl)).orElse <| (justifies_exceeded _ _ _).orElse <|
      justifies_unenforceable _ _ (.inr rfl)

theorem justifies_replyBlocked (s : State) : s.JustifiesAny s.replyBlocked :=
  (justifies_overspent s).orElse <| (justifies_exceeded _ _ _).orElse (justifies_exceeded _ _ _)

theorem justifies_releaseBlocked (s : State) : s.JustifiesAny s.releaseBlocked :=
  (justifies_overspent s).orElse (justifies_exceeded _ _ _)

/-! ## The model's functions as moves -/

theorem moves_haltFor {s : State} {reason} (running : s.IsRunning) (justified : s.JustifiesAny reason) :
    Moves s (s.haltFor reason) := by
  unfold haltFor
  cases isHalted : s.halt with
  | some earlier => exact (show Moves s { s with halt := some earlier } by rw [← isHalted]; exact .refl)
  | none =>
    cases reason with
    | none => exact (show Moves s { s with halt := none } by rw [← isHalted]; exact .refl)
    | some halt => exact .one running (.halt halt isHalted (justified _ rfl))

theorem moves_recordFailures {s : State} (running : s.IsRunning) (calls) : Moves s (s.recordFailures calls) := by
  refine (Moves.one running (.remember (calls ++ s.failed) s.failedBefore)).trans (moves_haltFor running ?_)
  intro halt
  split
  · rintro ⟨⟩
    trivial
  · rintro ⟨⟩

theorem moves_releaseOrHalt {s : State} {call} (running : s.IsRunning) (isOpen : call ∈ s.calls)
    (queued : call.stage = .queued) (admitted : s.Admits call) : Moves s (s.releaseOrHalt call) := by
  unfold releaseOrHalt
  split
  next fits => exact .one running (.release call isOpen queued fits.2 admitted)
  next => exact moves_haltFor running (justifies_releaseBlocked s)

theorem moves_applyGates {s : State} {call wasRead} (phase : s.phase = .program) (isOpen : call ∈ s.calls)
    (queued : call.stage = .queued)
    (isListed : ∀ listed, s.definition.effectOf call.tool = some listed → call.effect = listed) :
    Moves s (s.applyGates call wasRead) := by
  have running : s.IsRunning := .inr (.inr phase)
  unfold applyGates
  split
  · exact .one running (.close _)
  split
  · exact .one running (.gate call isOpen queued phase)
  · exact moves_releaseOrHalt running isOpen queued (.inr ⟨‹_›, by simp_all, isListed⟩)

theorem moves_launch {s : State} {call wasRead} (phase : s.phase = .program) (isOpen : call ∈ s.calls)
    (queued : call.stage = .queued) : Moves s (s.launch call wasRead) := by
  refine (Moves.one (.inr (.inr phase)) (.relist call isOpen queued phase)).trans (moves_applyGates ?_ ?_ ?_ ?_)
  · exact phase
  · exact List.mem_map.mpr ⟨call, isOpen, if_pos rfl⟩
  · exact queued
  · simp +contextual [update, withListedEffect]

/-- Moves that stay in the phase `tools`. -/
def ToolMoves (s last : State) : Prop := Moves s last ∧ last.phase = .tools

theorem running_of_tools {s : State} (phase : s.phase = .tools) : s.IsRunning := .inr (.inl phase)

theorem moves_runLocalCall {s : State} (phase : s.phase = .tools) (quiet : s.output.released = []) (outcomes call) :
    ToolMoves s (runLocalCall outcomes s call) ∧ (runLocalCall outcomes s call).output.released = [] := by
  have running := running_of_tools phase
  unfold runLocalCall
  split
  next fits =>
    have ran : Moves s (s.countLocalCall.close call.id) :=
      .tail (.one running (.countLocalCall fits.2)) running (.close _)
    split
    · exact ⟨⟨ran, phase⟩, quiet⟩
    · exact ⟨⟨.tail ran running (.correct quiet), phase⟩, quiet⟩
    · exact ⟨⟨ran.trans (moves_recordFailures (by exact running) _), phase⟩, quiet⟩
  next => exact ⟨⟨moves_haltFor running (justifies_exceeded _ _ _), phase⟩, quiet⟩

theorem moves_runLocalCalls {s : State} (phase : s.phase = .tools) (quiet : s.output.released = []) (outcomes) :
    ToolMoves s (s.runLocalCalls outcomes) := by
  unfold runLocalCalls
  generalize s.calls.filter _ = calls
  induction calls generalizing s with
  | nil => exact ⟨.refl, phase⟩
  | cons call _ ih =>
    have ⟨⟨first, phase⟩, quiet⟩ := moves_runLocalCall phase quiet outcomes call
    exact ⟨first.trans (ih phase quiet).1, (ih phase quiet).2⟩

theorem nextQueued_spec {s : State} {call} (found : s.nextQueued = some call) : call ∈ s.calls ∧ call.stage = .queued :=
  ⟨List.mem_of_find?_eq_some found, by simpa using List.find?_some found⟩

theorem moves_releaseNextRead {s : State} (phase : s.phase = .tools) : ToolMoves s s.releaseNextRead := by
  unfold releaseNextRead
  split
  next call found =>
    have ⟨isOpen, queued⟩ := nextQueued_spec found
    split
    next fits => exact ⟨.one (running_of_tools phase) (.release call isOpen queued fits.2.2 (.inl phase)), phase⟩
    next => exact ⟨.refl, phase⟩
  next => exact ⟨.refl, phase⟩

theorem moves_releaseCalls {s : State} (phase : s.phase = .tools) : ToolMoves s s.releaseCalls := by
  unfold releaseCalls
  split
  next call found =>
    have ⟨isOpen, queued⟩ := nextQueued_spec found
    split
    · exact ⟨.refl, phase⟩
    generalize (if call.effect = .read then s.calls.length else 0) = count
    induction count with
    | zero =>
      refine ⟨moves_releaseOrHalt (running_of_tools phase) isOpen queued (.inl phase), ?_⟩
      simp only [Nat.repeat, releaseOrHalt]
      split <;> exact phase
    | succ _ ih => exact ⟨ih.1.trans (moves_releaseNextRead ih.2).1, (moves_releaseNextRead ih.2).2⟩
  next => exact ⟨.refl, phase⟩

theorem moves_closeTurnIfDone {s : State} (phase : s.phase = .tools) : Moves s s.closeTurnIfDone := by
  unfold closeTurnIfDone
  split
  next isEmpty =>
    have running := running_of_tools phase
    exact .tail (.one running (.remember [] s.failed)) running (.closeTurn phase (by simpa using isEmpty))
  next => exact .refl

theorem moves_haltIfOverspent {s : State} (phase : s.phase = .tools) : Moves s s.haltIfOverspent :=
  moves_haltFor (running_of_tools phase) (justifies_overspent s)

/-- Nothing has been released yet in this step, unless the run is an outside loop. -/
def State.IsQuiet (s : State) : Prop := s.phase = .tools → s.output.released = []

theorem quiet_of_program {s : State} (phase : s.phase = .program) : s.IsQuiet := by simp [IsQuiet, phase]

theorem moves_advanceTools {s : State} (quiet : s.IsQuiet) (outcomes) : Moves s (s.advanceTools outcomes) := by
  unfold advanceTools
  split
  next phase =>
    have ⟨ran, afterRunning⟩ := moves_runLocalCalls (s := s.haltIfOverspent) phase (quiet phase) outcomes
    have ⟨released, afterReleasing⟩ :=
      moves_releaseCalls (s := (s.haltIfOverspent.runLocalCalls outcomes).haltIfOverspent) afterRunning
    exact (moves_haltIfOverspent phase).trans <| ran.trans <| (moves_haltIfOverspent afterRunning).trans <|
      released.trans (moves_closeTurnIfDone afterReleasing)
  next => exact .refl

theorem moves_advance {s : State} (quiet : s.IsQuiet) (outcomes) : Moves s (s.advance outcomes) := by
  refine (moves_advanceTools quiet outcomes).trans ?_
  simp only [advance]
  split
  next phase => exact moves_haltFor (.inl phase) (justifies_replyBlocked _)
  next => exact .refl

/-! ## Events as moves -/

@[simp] theorem guard_eq_some {condition : Prop} [Decidable condition] {result : Unit} :
    (guard condition : Option Unit) = some result ↔ condition := by
  by_cases holds : condition <;> simp [guard, holds, failure]

theorem findCall_spec {s : State} {id takes call} (found : s.findCall id takes = some call) :
    call ∈ s.calls ∧ call.id = id ∧ takes call :=
  ⟨List.mem_of_find?_eq_some found, by simpa using List.find?_some found⟩

/-- The event begins in some state, from which moves lead to `last`. -/
def Handles (s : State) (event : Event) (last : State) : Prop :=
  (∃ begun, Begins s event begun ∧ Moves begun last) ∧ last.IsQuiet

theorem handles_reply {s : State} (phase : s.phase = .model) (notHalted : s.halt = none)
    (quiet : s.output.released = []) (reply : Reply) :
    Handles s (.reply reply) ((s.countReply reply.usage).judgeReply reply) := by
  have enters (next) (allowed : next ≠ .program) := Begins.reply reply next s.failedBefore phase notHalted allowed
  have turn := enters .tools nofun
  unfold judgeReply
  dsimp only
  split
  · exact ⟨⟨_, enters s.phase (by simp [phase]), .one (.inl phase) (.correct quiet)⟩, fun _ => quiet⟩
  split
  · exact ⟨⟨_, turn, .one (running_of_tools rfl) (.correct quiet)⟩, fun _ => quiet⟩
  split
  · unfold judgeCalls
    extract_lets sound isDuplicate isRefused opened judged
    have begins : Begins s (.reply reply) opened := by
      refine .replyWithCalls reply _ phase fun call isOpened => ?_
      have ⟨isSound, passes⟩ := List.mem_filter.mp isOpened
      refine ⟨isSound, fun refused => ?_⟩
      have : isRefused call = true := decide_eq_true refused
      simp [this] at passes
    have moves : Moves opened judged := moves_recordFailures (running_of_tools rfl) _
    split
    · exact ⟨⟨_, begins, .tail moves (running_of_tools rfl) (.correct quiet)⟩, fun _ => quiet⟩
    · exact ⟨⟨_, begins, moves⟩, fun _ => quiet⟩
  split
  · exact ⟨⟨_, turn, .refl⟩, fun _ => quiet⟩
  split
  · exact ⟨⟨_, turn, .one (running_of_tools rfl) (.correct quiet)⟩, fun _ => quiet⟩
  · exact ⟨⟨_, .reply reply _ [] phase notHalted (by split <;> simp), .refl⟩, fun _ => quiet⟩

theorem handles_settle {s : State} {event} (running : s.IsRunning) (quiet : s.output.released = [])
    (begins : Begins s event s.startActivation) (call : Call) (failed) : Handles s event (s.settle call failed) :=
  have closed : Moves s.startActivation (s.startActivation.close call.id) := .one running (.close _)
  ⟨⟨_, begins, closed.trans (moves_recordFailures (by exact running) _)⟩, fun _ => quiet⟩

theorem handles_haltFor {s begun : State} {event reason} (begins : Begins s event begun)
    (phase : begun.phase = .program) (justified : begun.JustifiesAny reason) :
    Handles s event (begun.haltFor reason) :=
  ⟨⟨_, begins, moves_haltFor (.inr (.inr phase)) justified⟩, quiet_of_program phase⟩

theorem launch_phase (s : State) (call wasRead) : (s.launch call wasRead).phase = s.phase := by
  unfold launch applyGates releaseOrHalt
  repeat' split
  all_goals rfl

theorem queueByDecision_eq (s : State) (call : Call) : s.queueByDecision call =
    { s.update { call with stage := .queued } with
      spent := if s.definition.outside then s.spent else s.startActivation.spent } := by
  unfold queueByDecision
  split <;> rfl

theorem handle_spec {s last : State} {event} (handled : s.handle event = some last)
    (running : s.calls ≠ [] → s.IsRunning) (quiet : s.output.released = []) :
    Handles s event last ∨ Handles s.enterProgram event last := by
  have direct {last} (begins : Begins s event last) (same : last.output = s.output) :
      Handles s event last ∨ Handles s.enterProgram event last :=
    .inl ⟨⟨_, begins, .refl⟩, fun _ => same ▸ quiet⟩
  have hasCall {id takes call} (found : s.findCall id takes = some call) : s.calls ≠ [] :=
    List.ne_nil_of_mem (findCall_spec found).1
  cases event <;>
    simp only [handle, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some, Option.some.injEq, exists_const,
      reduceCtorEq] at handled
  case input => obtain ⟨takes, rfl⟩ := handled; exact direct (.input _ (by simpa using takes.1)) rfl
  case reply => obtain ⟨takes, -, rfl⟩ := handled; exact .inl (handles_reply takes.1 takes.2.1 quiet _)
  case check passed _ =>
    obtain ⟨takes, rfl⟩ := handled
    cases passed
    · exact direct (.checkFailed _ takes.1) rfl
    · exact direct (.checkPassed _ takes.1) rfl
  case resume => obtain ⟨-, rfl⟩ := handled; exact direct .resume rfl
  case result =>
    obtain ⟨_, found, -, rfl⟩ := handled
    exact .inl (handles_settle (running (hasCall found)) quiet (.result _ _ _ (hasCall found)) ..)
  case deny =>
    obtain ⟨_, found, -, rfl⟩ := handled
    exact .inl (handles_settle (running (hasCall found)) quiet (.deny _ _ (hasCall found)) ..)
  case resolve =>
    obtain ⟨_, found, -, rfl⟩ := handled
    exact .inl (handles_settle (running (hasCall found)) quiet (.resolve _ _ _ (hasCall found)) ..)
  case approve =>
    obtain ⟨call, found, -, rfl⟩ := handled
    obtain ⟨isOpen, rfl, takes⟩ := findCall_spec found
    exact direct (.approve call _ isOpen (by simpa using takes)) (by rw [queueByDecision_eq]; rfl)
  case retry =>
    obtain ⟨call, found, rfl⟩ := handled
    obtain ⟨isOpen, rfl, takes⟩ := findCall_spec found
    exact direct (.retry call isOpen takes) (by rw [queueByDecision_eq]; rfl)
  case grant => obtain ⟨takes, rfl⟩ := handled; exact direct (.grant _ _ takes.1) rfl
  case cancel => obtain ⟨-, rfl⟩ := handled; exact direct .cancel rfl
  case adopt => obtain ⟨-, rfl⟩ := handled; exact direct .adopt rfl
  case amend => obtain ⟨takes, rfl⟩ := handled; exact direct (.amend _ takes.1) rfl
  case programEnd => obtain ⟨takes, rfl⟩ := handled; exact direct (.programEnd takes.1 takes.2.1) rfl
  case request =>
    obtain ⟨⟨phase, -⟩, rfl⟩ := handled
    exact .inr (handles_haltFor (.request phase) phase (justifies_replyBlocked _))
  case programReply =>
    obtain ⟨⟨phase, -⟩, -, rfl⟩ := handled
    exact .inr (handles_haltFor (.programReply _ _ _ phase) (by exact phase)
      ((justifies_exceeded _ _ _).orElse (justifies_exceeded _ _ _)))
  case call =>
    obtain ⟨⟨phase, -⟩, rfl⟩ := handled
    exact .inr ⟨⟨_, .call _ _ _ _ phase, moves_launch phase (by simp) rfl⟩,
      quiet_of_program ((launch_phase ..).trans phase)⟩
  case launch =>
    obtain ⟨call, found, ⟨phase, -⟩, rfl⟩ := handled
    obtain ⟨isOpen, -, takes⟩ := findCall_spec found
    exact .inl ⟨⟨_, .launch _, moves_launch phase isOpen (by simpa using takes)⟩,
      quiet_of_program ((launch_phase ..).trans phase)⟩

theorem step_eq_some {s next : State} {answers event outcomes} : step s answers event outcomes = some next ↔
    (answers = s.step ∧ s.step < countMax) ∧
      ∃ handled, s.nextStep.handle event = some handled ∧ handled.advance outcomes = next := by
  simp only [step, Option.bind_eq_bind, Option.bind_eq_some_iff, guard_eq_some, Option.some.injEq, exists_const]

theorem enterProgram_nextStep (s : State) : s.nextStep.enterProgram = s.enterProgram.nextStep :=
  (apply_ite nextStep (s.definition.outside ∧ s.phase = .finished) (s.resetEpisode .program) s).symm

/-- The shape of every accepted step. -/
theorem step_spec {s next : State} {answers event outcomes} (accepted : step s answers event outcomes = some next)
    (running : s.calls ≠ [] → s.IsRunning) :
    ∃ entered begun, (entered = s ∨ entered = s.enterProgram) ∧ Begins entered.nextStep event begun ∧
      Moves begun next := by
  obtain ⟨-, handled, isHandled, rfl⟩ := step_eq_some.mp accepted
  rcases handle_spec isHandled running rfl with ⟨⟨begun, begins, moves⟩, quiet⟩ | ⟨⟨begun, begins, moves⟩, quiet⟩
  · exact ⟨_, begun, .inl rfl, begins, moves.trans (moves_advance quiet _)⟩
  · exact ⟨_, begun, .inr rfl, enterProgram_nextStep s ▸ begins, moves.trans (moves_advance quiet _)⟩

end Reseal
