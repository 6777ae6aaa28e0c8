import Checker.View

/-!
# `check-trace`

Reads a trace on stdin, feeds each line to `Run.feed`, and compares the model's state with the kernel's.

| exit status | meaning |
|---|---|
| 0 | they agreed on every line. The output has one count on each line, as `NAME COUNT` |
| 1 | they disagreed. The output starts with `DISAGREEMENT` |
| 2 | the trace has no events, cannot be read, or uses something that the model does not cover |
-/

namespace Reseal.Checker
open Lean (Json)

def acceptedName : Event → String
  | .input _ => "input" | .reply _ => "reply" | .check .. => "check" | .resume => "resume" | .result .. => "result"
  | .approve _ none => "approve" | .approve _ (some _) => "approve_edited" | .deny .. => "deny"
  | .resolve .. => "resolve" | .retry _ => "retry" | .grant .. => "grant" | .cancel => "cancel" | .adopt => "adopt"
  | .amend _ => "amend" | .request => "request" | .programReply .. => "program_reply" | .call .. => "call"
  | .launch _ => "launch" | .programEnd => "end" | .foreign => "foreign"

def haltName : Halt → String
  | .budget budget .. => budget.name | .unmetered _ => "unmetered" | .repeatedFailure => "repeated_failure"

/-- These are printed even if they are zero, so that a caller can tell what a trace never reached. -/
def countNames : List String :=
  ["events", "refused", "restarts"]
    ++ ["input", "reply", "check", "resume", "result", "approve", "approve_edited", "deny", "resolve", "retry", "grant",
      "cancel", "adopt", "amend", "request", "program_reply", "call", "launch", "end"].map ("accepted:" ++ ·)
    ++ (Budget.all.map Budget.name ++ ["unmetered", "repeated_failure"]).map ("halted:" ++ ·)

/-- The run that is being checked, and the definitions that its amendments may name. -/
structure Case where
  run : Run
  definitions : List (String × Definition)

/-- What one line leads to. -/
structure Checked where
  case : Case
  model : View := []
  kernel : View := []
  counted : List String := []

def tabulate (counts : Budget → Nat) : List (Budget × Nat) := Budget.all.map fun budget => (budget, counts budget)

/--
The model keeps its counts as functions, and each change wraps the last. Reading one would therefore take ever longer,
so the checker replaces them with tables after each event.
-/
def flatten (s : State) : State :=
  let spent := tabulate s.spent
  let granted := tabulate s.granted
  { s with
    spent := fun budget => (spent.lookup budget).getD 0
    granted := fun budget => (granted.lookup budget).getD 0 }

theorem flatten_changes_nothing (s : State) : flatten s = s := by
  have same (counts : Budget → Nat) : (fun budget => ((tabulate counts).lookup budget).getD 0) = counts :=
    funext fun budget => by cases budget <;> rfl
  simp only [flatten, same]

def checkEvent (case : Case) (line : Json) : Read Checked := do
  let notes ← readNotes line
  let event ← readEvent line notes case.definitions
  let run := case.run.feed (.event (← required line "answers_step" Json.getNat?) event (localOutcomes notes))
  let accepted : Bool := run.state.step != case.run.state.step
  let checkpoint := member line "checkpoint"
  if checkpoint.isNull == (member line "refusal").isNull then throw "an event must have a checkpoint or a refusal"
  let newHalt := if run.state.halt = case.run.state.halt then none else run.state.halt
  pure {
    case := { case with run := { run with state := flatten run.state } }
    model := ("accepted", .bool accepted) :: modelStatus run.state
      ++ (if accepted then modelCheckpoint run.state else [])
    kernel := ("accepted", .bool !checkpoint.isNull) :: (← kernelStatus line)
      ++ (← if checkpoint.isNull then pure [] else kernelCheckpoint checkpoint notes)
    counted := ["events", if accepted then "accepted:" ++ acceptedName event else "refused"]
      ++ newHalt.toList.map ("halted:" ++ haltName ·) }

def checkLine (current : Option Case) (line : Json) : Read Checked := do
  let describe : Read (String × Definition) := do
    pure (← required line "definition" Json.getStr?, ← readDefinition line)
  let withStatus (case : Case) (counted : List String) : Read Checked := do
    pure { case, model := modelStatus case.run.state, kernel := ← kernelStatus line, counted }
  match ← required line "line" Json.getStr?, current with
  | "start", _ =>
    let (cid, definition) ← describe
    withStatus ⟨{ state := start definition }, [(cid, definition)]⟩ []
  | _, none => throw "a trace must begin with a start line"
  | "definition", some case => pure { case := { case with definitions := (← describe) :: case.definitions } }
  | "restart", some case => withStatus { case with run := case.run.feed .restart } ["restarts"]
  | "event", some case => checkEvent case line
  | other, _ => throw s!"there is no kind of line {other}"

def disagreement (lineNumber : Nat) (line : Json) (checked : Checked) : String :=
  let differing := checked.model.filter fun (name, value) => (checked.kernel.lookup name).any (· != value)
  let cause := if (member line "event").isNull then member line "line" else member line "event"
  s!"DISAGREEMENT at line {lineNumber}, in {", ".intercalate (differing.map (·.1))}: after {cause.compress}, " ++
    s!"the model has {(Json.mkObj checked.model).compress} and the kernel has {(Json.mkObj checked.kernel).compress}"

def checkTrace (input : IO.FS.Stream) : IO UInt32 := do
  let mut current : Option Case := none
  let mut counts : Std.TreeMap String Nat := {}
  let mut lineNumber := 0
  repeat
    let text ← input.getLine
    if text.isEmpty then break
    lineNumber := lineNumber + 1
    match (do let line ← Json.parse text; pure (line, ← checkLine current line) : Read _) with
    | .error why =>
      IO.eprintln s!"check-trace: line {lineNumber} cannot be checked: {why}"
      return 2
    | .ok (line, checked) =>
      if checked.model != checked.kernel then
        IO.println (disagreement lineNumber line checked)
        return 1
      current := checked.case
      for name in checked.counted do
        counts := counts.insert name (counts.getD name 0 + 1)
  unless counts.contains "events" do
    IO.eprintln "check-trace: the trace has no events; send the file from `reseal fuzz --trace FILE` to stdin"
    return 2
  for name in countNames do
    IO.println s!"{name} {counts.getD name 0}"
  return 0

end Reseal.Checker

def main : IO UInt32 := do Reseal.Checker.checkTrace (← IO.getStdin)
