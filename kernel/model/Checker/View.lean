import Checker.Read

/-!
# What is compared

A view is a list of named values. The model's state and the kernel's are each put into the same view, and must be equal.
-/

namespace Reseal.Checker
open Lean (Json)

abbrev View := List (String × Json)

def list (values : List Json) : Json := .arr values.toArray

def number (value : Nat) : Json := .num value

def haltView : Option Halt → Json
  | none => .null
  | some .repeatedFailure => "repeated_failure"
  | some (.unmetered budget) => .mkObj [("unmetered", budget.name)]
  | some (.budget budget allowed found) =>
    .mkObj [("budget", .mkObj [("limit", budget.name), ("allowed", number allowed), ("found", number found)])]

/-! ## The status, which is compared after every line -/

def modelStatus (s : State) : View := [
  ("status.step", number s.step),
  ("status.state", s.status.name),
  ("status.halt", haltView s.halt),
  ("status.calls", list <| s.calls.map fun call =>
    list [call.id.name, call.tool, call.effect.name, (s.callStatus call).name])]

def kernelStatus (line : Json) : Read View := do
  let status := member line "status"
  let calls ← required status "calls" Json.getArr?
  pure [
    ("status.step", member status "step"),
    ("status.state", member status "state"),
    ("status.halt", member status "halt"),
    ("status.calls", .arr <| calls.map fun call => list (["id", "name", "effect", "state"].map (member call)))]

/-! ## The checkpoint, which is compared after every accepted event -/

def indices (calls : List Call) : Json := list ((calls.map (·.id.index)).mergeSort.map number)

def modelCall (outside : Bool) (call : Call) : Json :=
  if outside then list [call.id.name, call.stage.name, call.action.arguments, call.approved]
  else list [call.id.name, call.stage.name, call.edited.elim .null .str]

def modelCheckpoint (s : State) : View := [
  ("step", number s.step),
  ("phase", s.phase.name),
  ("halt", haltView s.halt),
  ("spent", list (Budget.all.map fun budget => number (s.spent budget))),
  ("granted", list (Budget.all.map fun budget => number (s.granted budget))),
  ("unmetered", s.unmetered),
  ("calls", list (s.calls.map (modelCall s.definition.outside))),
  -- The kernel keeps this flag in the turn, so it is gone once the turn has closed.
  ("faulty", (s.faulty && s.phase == .tools : Bool)),
  ("failed", indices s.failed),
  ("failed before", indices s.failedBefore),
  ("corrected", s.output.corrected),
  ("local calls run", number s.output.localCalls)]

def corrections : List String := argumentFaults ++
  ["unknown_tool", "bad_patch", "cut_off", "malformed_call", "empty_answer", "forged_result", "oversize_reply",
    "wrong_answer"]

/-- Each local call leaves one note. So does an external result that is too large, which is sealed as such. -/
def localCallsRun (checkpoint : Json) (notes : List Note) : Nat :=
  notes.countP (["local_result", "local_error", "bad_patch", "oversize_result"].contains ·.code)
    - if (member (member checkpoint "event") "oversize_result").isNull then 0 else 1

def kernelCalls (checkpoint : Json) : Read (List Json) := do
  let turn := member checkpoint "turn"
  let ofAgent ← (← items turn "open").mapM fun call => do
    let id : CallId := ⟨← required turn "step" Json.getNat?, ← required call "index" Json.getNat?⟩
    pure (list [id.name, member call "stage", (← optional call "edited" payloadCid).elim .null .str])
  let ofProgram ← (← items checkpoint "program_calls").mapM fun call => do
    let id : CallId := ⟨← required call "step" Json.getNat?, 0⟩
    let arguments ← required call "arguments" payloadCid
    pure (list [id.name, member call "stage", arguments, .bool (← flag call "approved")])
  pure (ofAgent ++ ofProgram)

def kernelCheckpoint (checkpoint : Json) (notes : List Note) : Read View := do
  let counts (json : Json) (key : Budget → String) : Read Json :=
    list <$> Budget.all.mapM fun budget => do pure (number ((← optional json (key budget) Json.getNat?).getD 0))
  let turn := member checkpoint "turn"
  pure [
    ("step", member checkpoint "step"),
    ("phase", member checkpoint "phase"),
    ("halt", member checkpoint "halt"),
    ("spent", ← counts (member checkpoint "spent") Budget.counter),
    ("granted", ← counts (member checkpoint "granted") Budget.name),
    ("unmetered", .bool (← flag (member checkpoint "spent") "unmetered")),
    ("calls", list (← kernelCalls checkpoint)),
    ("faulty", .bool (← flag turn "faulty")),
    ("failed", list (← items turn "failed")),
    ("failed before", list (← items (member checkpoint "failures") "calls")),
    ("corrected", .bool (notes.any (corrections.contains ·.code))),
    ("local calls run", number (localCallsRun checkpoint notes))]

end Reseal.Checker
