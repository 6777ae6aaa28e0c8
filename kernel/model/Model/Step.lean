import Model.Calls

/-!
# One step

`step` applies one event in two stages, as `kernel/src/activation/mod.rs` does. First `handle` checks that the run takes
the event, and records what it says. Then `advance` does everything that needs no further event.

`none` is a refusal. In a `do` block, `guard condition` refuses the event unless the condition holds.
-/

namespace Reseal

def openCallsMax : Nat := 4096

def isCountable (usage : Option Usage) : Bool := usage.all fun usage => max usage.input usage.output ≤ countMax

/-- No correction would help with a reply that cannot be read, or with an empty one that used up the token limit. -/
def Reply.isUsable (reply : Reply) : Bool :=
  reply.readable ∧ ¬(reply.finish = .length ∧ reply.calls.isEmpty ∧ reply.answer = .empty)

namespace State

def isInEpisode (s : State) : Bool := s.phase ≠ .idle ∧ s.phase ≠ .finished

/-- Decides what kind of reply has arrived. A turn that opens no call is closed again by `advance`. -/
def judgeReply (s : State) (reply : Reply) : State :=
  let turn := { s with phase := .tools }
  if s.definition.replyBytes < reply.bytes ∨ s.definition.callsPerReply < reply.calls.length then s.correct
  else if reply.finish = .length ∨ reply.finish = .malformed then turn.correct
  else if ¬reply.calls.isEmpty then turn.judgeCalls reply.calls
  else if reply.finish = .pause then turn
  else if reply.answer ≠ .acceptable then turn.correct
  else { s with phase := if s.definition.check then .check else .finished, failedBefore := [] }

/-- Closes a call that has been answered. Only an agent's loop looks for repeated failures. -/
def settle (s : State) (call : Call) (failed : Bool) : State :=
  (s.startActivation.close call.id).recordFailures (if failed ∧ ¬s.definition.outside then [call] else [])

/-- Queues a call on a person's word. In an outside loop, that does not start a new activation. -/
def queueByDecision (s : State) (call : Call) : State :=
  (if s.definition.outside then s else s.startActivation).update { call with stage := .queued }

/-- The next event from a program starts a new episode if the last has finished. A cancelled run stays cancelled. -/
def enterProgram (s : State) : State :=
  if s.definition.outside ∧ s.phase = .finished then s.resetEpisode .program else s

/-- The call that the program of an outside loop asks for in this step. -/
def programCall (s : State) (tool : String) (declared : Effect) (arguments : String) : Call :=
  { id := ⟨s.step, 0⟩, tool, effect := declared, arguments, stage := .queued }

def handle (s : State) : Event → Option State
  | .input bytes => do
    guard (¬s.definition.outside ∧ ¬s.isInEpisode ∧ bytes ≤ s.definition.inputBytes)
    some (s.resetEpisode .model)
  | .reply reply => do
    guard (s.phase = .model ∧ s.halt = none ∧ isCountable reply.usage)
    -- A reply that is too large is not read. It is dropped, with a correction.
    guard (s.definition.replyBytes < reply.bytes ∨ reply.isUsable)
    some ((s.countReply reply.usage).judgeReply reply)
  | .check passed bytes => do
    guard (s.phase = .check ∧ s.halt = none ∧ bytes ≤ s.definition.resultBytes)
    some (if passed then { s with phase := .finished }
      else { (s.spend .failedChecks 1).startActivation with phase := .model })
  | .resume => do
    guard (s.halt = some .repeatedFailure)
    some { s with halt := none }
  | .result id failed bytes => do
    let call ← s.findCall id Call.isOut
    -- For an agent, a result that is too large is a failure. In an outside loop, it is refused.
    guard (bytes ≤ s.definition.resultBytes ∨ ¬s.definition.outside)
    some (s.settle call (failed || s.definition.resultBytes < bytes))
  | .approve id edit => do
    let call ← s.findCall id (·.stage = .approval)
    guard (edit.all fun edit => edit.valid ∧ edit.bytes ≤ s.definition.replyBytes)
    some (s.queueByDecision { call with edited := (edit.map (·.arguments)).or call.edited, approved := true })
  | .deny id bytes => do
    let call ← s.findCall id (·.stage = .approval)
    guard (bytes ≤ s.definition.inputBytes)
    some (s.settle call false)
  | .resolve id failed bytes => do
    let call ← s.findCall id Call.isInDoubt
    guard (bytes ≤ s.definition.resultBytes)
    some (s.settle call failed)
  | .retry id => do
    let call ← s.findCall id Call.isInDoubt
    some (s.queueByDecision call)
  | .grant budget amount => do
    guard (s.isInEpisode ∧ (s.definition.budget budget).isSome ∧ 0 < amount ∧ s.allowed budget + amount ≤ countMax)
    some (s.grant budget amount)
  | .cancel => do
    guard (s.isInEpisode ∧ ¬s.calls.any Call.isInDoubt)
    some (s.resetEpisode .idle)
  | .adopt => do
    guard (s.calls.any Call.needsAdoption)
    some { s with calls := s.calls.map Call.adopt }
  | .amend definition => do
    -- An agent's open calls are closed, so none of them may be out. Those of an outside loop stay open.
    guard (definition.outside = s.definition.outside ∧ (s.definition.outside ∨ ¬s.calls.any Call.isOut))
    some { s with
      definition, halt := none
      calls := if s.definition.outside then s.calls else []
      phase := if s.phase = .check ∧ ¬definition.check then .finished else s.phase }
  | .request => do
    -- The program asks whether it may get a reply. If it may, there is nothing to seal, so the event is refused.
    let s := s.enterProgram
    guard (s.phase = .program ∧ s.halt = none ∧ s.replyBlocked.isSome)
    some (s.haltFor s.replyBlocked)
  | .programReply messageBytes originalBytes usage => do
    -- No budget refuses a reply, since it has been paid for.
    let s := s.enterProgram
    guard (s.phase = .program ∧ isCountable usage)
    guard (messageBytes ≤ s.definition.replyBytes ∧ originalBytes ≤ s.definition.inputBytes)
    let counted := s.countReply usage
    some (counted.haltFor (counted.exceeded .replies 0 <|> counted.exceeded .activationReplies 0))
  | .call tool declared arguments bytes => do
    let s := s.enterProgram
    guard (s.phase = .program ∧ bytes ≤ s.definition.replyBytes ∧ s.calls.length < openCallsMax)
    let call := s.programCall tool declared arguments
    some ({ s with calls := s.calls ++ [call] }.launch call (wasRead := false))
  | .launch id => do
    let call ← s.findCall id (·.stage = .queued)
    guard (s.phase = .program ∧ s.halt = none)
    some (s.launch call (wasRead := call.effect = .read))
  | .programEnd => do
    guard (s.phase = .program ∧ s.halt = none ∧ s.calls.all fun call => call.effect = .read ∧ call.stage = .released)
    some { s with calls := [], phase := .finished }
  | .foreign => none

/-- Runs local calls and releases external ones. A local call may cost a correction, hence the second check. -/
def advanceTools (s : State) (outcomes : CallId → LocalOutcome) : State :=
  if s.phase = .tools then (s.haltIfOverspent.runLocalCalls outcomes).haltIfOverspent.releaseCalls.closeTurnIfDone
  else s

/-- Continues until the agent must wait, finishes or halts. In an outside loop it does nothing. -/
def advance (s : State) (outcomes : CallId → LocalOutcome) : State :=
  let s := s.advanceTools outcomes
  if s.phase = .model then s.haltFor s.replyBlocked else s

/-- The state on which the next event works. -/
def nextStep (s : State) : State := { s with step := s.step + 1, output := {} }

/-- A new process knows the checkpoint, but not whether a write that was released has been started. -/
def restart (s : State) : State := { s with releasedHere := [] }

end State

def start (definition : Definition) : State :=
  { definition, phase := if definition.outside then .program else .idle }

/-- Applies an event that claims to answer the step `answers`. `outcomes` says how each local call ends, if it runs. -/
def step (s : State) (answers : Nat) (event : Event) (outcomes : CallId → LocalOutcome) : Option State := do
  guard (answers = s.step ∧ s.step < countMax)
  let handled ← s.nextStep.handle event
  some (handled.advance outcomes)

/-! ## What a host sees, as in `kernel/src/status.rs` -/

inductive CallStatus | ready | queued | approval | unknown
  deriving DecidableEq

/-- A host may run a call that is `ready`. A write that another process released may have run already. -/
def State.callStatus (s : State) (call : Call) : CallStatus :=
  match call.stage with
  | .approval => .approval
  | .queued => .queued
  | .released => if call.effect ≠ .write ∨ call.id ∈ s.releasedHere then .ready else .unknown
  | .unknown => .unknown

/-- What a run waits for. The kernel reports `stuck` as `children`, which no modelled agent has. -/
inductive Status | idle | model | tools | approval | unknown | check | finished | halted | program | stuck
  deriving DecidableEq

def State.status (s : State) : Status :=
  let hasCall (status : CallStatus) := s.calls.any (s.callStatus · = status)
  let ofCalls (otherwise : Status) :=
    if hasCall .ready then .tools else if hasCall .approval then .approval else otherwise
  if s.halt.isSome then .halted
  else if hasCall .unknown then .unknown
  else match s.phase with
    | .tools => ofCalls .stuck
    | .program => ofCalls .program
    | .idle => .idle
    | .model => .model
    | .check => .check
    | .finished => .finished

/-! ## A whole run -/

/-- Everything that can happen to a run. A fork or an import is a restart, followed by `adopt` if a call needs it. -/
inductive Input
  | event (answers : Nat) (event : Event) (outcomes : CallId → LocalOutcome)
  | restart

/-- An event that was accepted, with what it caused. -/
structure Sealed where
  event : Event
  output : Output

structure Run where
  state : State
  /-- The latest step comes first. No rule reads the history: it is only there for the theorems to speak about. -/
  history : List Sealed := []

def Run.feed (run : Run) : Input → Run
  | .restart => { run with state := run.state.restart }
  | .event answers event outcomes =>
    match step run.state answers event outcomes with
    | some next => { state := next, history := ⟨event, next.output⟩ :: run.history }
    | none => run

/-- Feeds any inputs to a state, in order. -/
def play (state : State) (inputs : List Input) : Run := inputs.foldl Run.feed { state }

end Reseal
