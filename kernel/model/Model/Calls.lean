import Model.Budgets

/-!
# Calls

How a call is opened, released and closed. This follows `judge.rs`, `local_calls.rs`, `release.rs`, `calls.rs` and
`program.rs` in `kernel/src/activation/`.

```text
           approve          release             result
approval ──────────► queued ───────► released ─────────► closed
                       ▲ │              │                  ▲
                       │ └─ adopt ──┐   │ adopt            │
                       │            ▼   ▼                  │
                       └─ retry ── unknown ── result or resolve
```

A released write also takes `retry` and `resolve`, since the host that started it may have died.
-/

namespace Reseal

/-- What runs if the call is released. -/
def Call.action (call : Call) : Action := { call.toAction with arguments := call.edited.getD call.arguments }

/-- Whether a host may have started it. -/
def Call.isOut (call : Call) : Bool := call.stage = .released ∨ call.stage = .unknown

/-- Whether only its result or a person can say what became of it. -/
def Call.isInDoubt (call : Call) : Bool := call.stage = .unknown ∨ (call.stage = .released ∧ call.effect = .write)

/-- Whether the run that this one was copied from may run it. -/
def Call.needsAdoption (call : Call) : Bool := (call.stage = .queued ∨ call.stage = .released) ∧ call.effect ≠ .read

def Call.adopt (call : Call) : Call := if call.needsAdoption then { call with stage := .unknown } else call

namespace State

def permission (s : State) (call : Call) : Permission := s.definition.permission call.tool call.effect

/-- The open call with this id, provided that it `takes` the event. -/
def findCall (s : State) (id : CallId) (takes : Call → Bool) : Option Call :=
  s.calls.find? fun call => call.id = id ∧ takes call

/-- Replaces the open call that has the id of `changed`. -/
def update (s : State) (changed : Call) : State :=
  { s with calls := s.calls.map fun call => if call.id = changed.id then changed else call }

def close (s : State) (id : CallId) : State :=
  { s with calls := s.calls.filter (·.id ≠ id) }

/-- Records failed calls, and halts the run if an equal call failed in the previous reply. -/
def recordFailures (s : State) (calls : List Call) : State :=
  let isRepeated := calls.any fun call => s.failedBefore.any (·.identity = call.identity)
  { s with failed := calls ++ s.failed }.haltFor (if isRepeated then some .repeatedFailure else none)

/-- Lets the host start a call. Nothing else adds to `output.released`. -/
def release (s : State) (call : Call) : State :=
  { (s.update { call with stage := .released }).spend .externalCalls 1 with
    releasedHere := call.id :: s.releasedHere
    output.released := call.action :: s.output.released }

def releaseOrHalt (s : State) (call : Call) : State :=
  if s.halt = none ∧ s.releaseBlocked = none then s.release call else s.haltFor s.releaseBlocked

/-! ## An agent's loop -/

/-- The call at `index` of a reply, unless its tool is unknown or its arguments are invalid. -/
def readCall (s : State) (written : WrittenCall) (index : Nat) : Option Call := do
  let effect ← s.definition.effectOf written.tool
  guard written.valid
  let stage := if s.definition.permission written.tool effect = .runs then .queued else .approval
  some { written with id := ⟨s.step, index⟩, effect, stage }

/-- The calls of a reply that are sound, whether or not the mode allows them. -/
def soundCalls (s : State) (written : List WrittenCall) : List Call :=
  written.zipIdx.filterMap fun (call, index) => s.readCall call index

/-- Opens the calls of a reply, apart from those that are faulty, refused by the mode or duplicates. -/
def judgeCalls (s : State) (written : List WrittenCall) : State :=
  let sound := s.soundCalls written
  let isDuplicate (call : Call) := s.definition.deduplicates call.tool
    && sound.any fun earlier => earlier.id.index < call.id.index ∧ earlier.identity = call.identity
  let isRefused (call : Call) : Bool := s.permission call = Permission.refused
  let opened := { s with calls := sound.filter fun call => !isRefused call && !isDuplicate call }
  let judged := opened.recordFailures (sound.filter isRefused)
  if sound.length < written.length then judged.correct else judged

def countLocalCall (s : State) : State :=
  { s.spend .localCalls 1 with output.localCalls := s.output.localCalls + 1 }

def runLocalCall (outcomes : CallId → LocalOutcome) (s : State) (call : Call) : State :=
  if s.halt = none ∧ s.exceeded .localCalls 1 = none then
    let ran := s.countLocalCall.close call.id
    match outcomes call.id with
    | .done => ran
    | .corrected => ran.correct
    | .failed => ran.recordFailures [call]
  else s.haltFor (s.exceeded .localCalls 1)

def runLocalCalls (s : State) (outcomes : CallId → LocalOutcome) : State :=
  (s.calls.filter (s.definition.isLocal ·.tool)).foldl (runLocalCall outcomes) s

def nextQueued (s : State) : Option Call := s.calls.find? (·.stage = .queued)

/-- A read that does not fit the budget stays queued without a halt, so that those before it can finish. -/
def releaseNextRead (s : State) : State :=
  match s.nextQueued with
  | some call => if call.effect = .read ∧ s.halt = none ∧ s.releaseBlocked = none then s.release call else s
  | none => s

/-- While no call is out, releases the next queued call, and if it is a read, the reads that follow it. -/
def releaseCalls (s : State) : State :=
  match s.nextQueued with
  | some first =>
    if s.calls.any Call.isOut then s
    else Nat.repeat releaseNextRead (if first.effect = .read then s.calls.length else 0) (s.releaseOrHalt first)
  | none => s

def closeTurnIfDone (s : State) : State :=
  if s.calls.isEmpty then { s with phase := .model, failedBefore := s.failed, failed := [] } else s

/-! ## An outside loop -/

/-- A call that `wasRead` while it waited, and no longer is one, needs a new approval: a fork does not give up a read. -/
def applyGates (s : State) (call : Call) (wasRead : Bool) : State :=
  if s.permission call = .refused then s.close call.id
  else if (s.permission call = .needsApproval ∧ ¬call.approved) ∨ (wasRead ∧ call.effect ≠ .read) then
    s.update { call with stage := .approval }
  else s.releaseOrHalt call

/-- The call with the effect that the definition lists for its tool. If none is listed, it keeps the one that it has. -/
def withListedEffect (s : State) (call : Call) : Call :=
  { call with effect := (s.definition.effectOf call.tool).getD call.effect }

/-- Tries to start a queued call. Its effect and its gates are read afresh, as an amendment may have changed them. -/
def launch (s : State) (call : Call) (wasRead : Bool) : State :=
  (s.update (s.withListedEffect call)).applyGates (s.withListedEffect call) wasRead

end State
end Reseal
