import Checker.Names
import Lean.Data.Json.Parser
import Lean.Data.Json.Printer

/-!
# Reading a trace

This turns the lines that `host/src/fuzz/trace.rs` describes into the model's definitions and events.

Only `argumentsAreValid`, `editIsValid`, `answerIsWrong` and `localOutcomes` look at what the kernel did with an event.
They take its verdicts on JSON and schemas, and the outcomes of local calls. The other verdicts come from the trace's
own description of a reply, and the model works out everything else.
-/

namespace Reseal.Checker
open Lean (Json)

/-- A value, or the reason why the line cannot be checked. -/
abbrev Read := Except String

def unmodelled {α} (what : String) : Read α := throw s!"the model does not cover {what}"

/-- The kernel leaves out a member that has its default value, so a missing member reads as null. -/
def member (json : Json) (key : String) : Json := json.getObjValD key

def required {α} (json : Json) (key : String) (read : Json → Read α) : Read α :=
  (read (member json key)).mapError fun why => s!"{key}: {why}"

def optional {α} (json : Json) (key : String) (read : Json → Read α) : Read (Option α) :=
  if (member json key).isNull then pure none else some <$> required json key read

def flag (json : Json) (key : String) : Read Bool := (·.getD false) <$> optional json key Json.getBool?

def items (json : Json) (key : String) : Read (List Json) :=
  (·.getD #[] |>.toList) <$> optional json key Json.getArr?

def members (json : Json) : Read (List (String × Json)) :=
  if json.isNull then pure [] else (·.toList) <$> json.getObj?

/-- A member that is not listed may matter to the kernel, so it is an error to meet one. -/
def expectOnly (json : Json) (known : List String) : Read Unit := do
  for (key, _) in ← members json do
    unless known.contains key do unmodelled s!"the member {key}"

def named {α} (values : List α) (name : α → String) (json : Json) : Read α := do
  let text ← json.getStr?
  (values.find? (name · == text)).elim (unmodelled text) pure

def readEffect : Json → Read Effect := named [.read, .idempotent, .write] Effect.name

def readCallId (json : Json) : Read CallId := do
  match (← json.getStr?).splitOn "." |>.map String.toNat? with
  | [some step, some index] => pure ⟨step, index⟩
  | _ => throw "a call's id must be STEP.INDEX"

/-- A payload is its CID, its size and the size of its salt. The CID stands for the text. -/
def payloadCid (json : Json) : Read String := do (← json.getArrVal? 0).getStr?

def payloadBytes (json : Json) : Read Nat := do
  unless (← (← json.getArrVal? 2).getNat?) == 0 do unmodelled "salted payloads"
  (← json.getArrVal? 1).getNat?

/-! ## Definitions -/

structure Tool where
  name : String
  effect : Effect
  ask : Bool := false
  isLocal : Bool := false
  deduplicate : Bool := false

def readTool (json : Json) : Read Tool := do
  let name ← required json "name" Json.getStr?
  let place := member json "place"
  unless place == "external" || place == "local" do unmodelled s!"the tool {name}, whose place is {place.compress}"
  pure { name, effect := ← required json "effect" readEffect, ask := ← flag json "ask", isLocal := place == "local",
         deduplicate := ← flag json "deduplicate" }

def readDefinition (line : Json) : Read Definition := do
  let spec := member line "spec"
  let limits := member line "limits"
  let price := member spec "price"
  let outside := member spec "outside"
  for key in ["context_tokens", "observed", "persona"] do
    unless (member spec key).isNull do unmodelled s!"an agent with {key}"
  if ← flag spec "child" then unmodelled "a child"
  expectOnly price ["input", "output"]

  let memory : List Tool := [{ name := "memory_patch", effect := .read, isLocal := true }]
  let listed ← (← members (member outside "effects")).mapM fun (name, effect) => do
    pure ({ name, effect := ← readEffect effect } : Tool)
  let tools := (← (← items spec "tools").mapM readTool) ++ listed
    ++ (if (← items spec "planes").isEmpty then [] else memory)
  let find (name : String) := tools.find? (·.name == name)
  let asked ← (← items outside "ask").mapM Json.getStr?
  let budgets ← Budget.all.mapM fun budget => do pure (budget, ← optional limits budget.name Json.getNat?)
  pure {
    outside := !outside.isNull
    mode := ← required spec "mode" (named [.chat, .task, .auto] Mode.name)
    effectOf := fun name => (find name).map (·.effect)
    asks := fun name => asked.contains name || (find name).any (·.ask)
    isLocal := fun name => (find name).any (·.isLocal)
    deduplicates := fun name => (find name).any (·.deduplicate)
    check := ← flag spec "check"
    budget := fun budget => (budgets.lookup budget).join
    inputPrice := (← optional price "input" Json.getNat?).getD 0
    outputPrice := (← optional price "output" Json.getNat?).getD 0
    inputBytes := ← required limits "input_bytes" Json.getNat?
    replyBytes := ← required limits "reply_bytes" Json.getNat?
    resultBytes := ← required limits "result_bytes" Json.getNat?
    callsPerReply := ← required limits "calls_per_reply" Json.getNat? }

/-! ## What is taken from the kernel -/

/-- Something that the kernel told the language model, about one call or about the whole reply. -/
structure Note where
  call : Option Nat
  code : String

def readNotes (line : Json) : Read (List Note) := do
  (← items (member line "checkpoint") "emitted").mapM fun note => do
    pure ⟨← optional note "call" Json.getNat?, ← required note "code" Json.getStr?⟩

def hasNote (notes : List Note) (call : Option Nat) (codes : List String) : Bool :=
  notes.any fun note => note.call == call && codes.contains note.code

def argumentFaults : List String := ["broken_json", "duplicate_key", "over_limit", "schema_violation"]

def argumentsAreValid (notes : List Note) (index : Nat) : Bool := !hasNote notes index argumentFaults

def editIsValid (line : Json) : Bool := member (member line "refusal") "kind" != "arguments"

def answerIsWrong (notes : List Note) : Bool := hasNote notes none ["wrong_answer"]

def localOutcomes (notes : List Note) (id : CallId) : LocalOutcome :=
  if hasNote notes id.index ["bad_patch"] then .corrected
  else if hasNote notes id.index ["local_error", "oversize_result"] then .failed
  else .done

/-! ## Events -/

def readUsage (json : Json) : Read Usage := do
  expectOnly json ["input", "output"]
  pure ⟨← required json "input" Json.getNat?, ← required json "output" Json.getNat?⟩

def readReply (body message : Json) (notes : List Note) : Read Reply := do
  expectOnly body ["message", "finish", "usage"]
  let calls ← (← items message "calls").zipIdx.mapM fun (call, index) => do
    let identity ← optional call "identity" Json.getStr?
    -- A trace does not hold the text of these arguments, and no rule of the model reads it.
    pure { tool := ← required call "name" Json.getStr?, arguments := "", identity := identity.getD "",
           valid := identity.isSome && argumentsAreValid notes index }
  let isBlank ← flag message "is_blank"
  let imitatesResult ← flag message "imitates_result"
  pure {
    calls
    readable := !message.isNull
    bytes := ← required body "message" payloadBytes
    finish := (← optional body "finish" (named [.stop, .length, .pause, .malformed] Finish.name)).getD .stop
    usage := ← optional body "usage" readUsage
    answer := if isBlank then .empty else if imitatesResult || answerIsWrong notes then .faulty else .acceptable }

/-- The name and the contents of one of the kernel's enums, which is a string or an object with one member. -/
def variant (json : Json) : Read (String × Json) := do
  if let .str name := json then return (name, .null)
  let [only] ← members json | throw "a string or an object with one member was expected"
  pure only

/-- `definitions` holds each definition that the trace has described, by its CID. -/
def readEvent (line : Json) (notes : List Note) (definitions : List (String × Definition)) : Read Event := do
  let (kind, body) ← required line "event" variant
  let id := required body "call" readCallId
  let bytesOf (key : String) := required body key payloadBytes
  match kind with
  | "input" => expectOnly body ["text"]; return .input (← bytesOf "text")
  | "reply" => return .reply (← readReply body (member line "reply") notes)
  | "check" => return .check (← required body "passed" Json.getBool?) (← bytesOf "output")
  | "resume" => return .resume
  | "result" =>
    expectOnly body ["call", "content", "error"]
    return .result (← id) (← flag body "error") (← bytesOf "content")
  | "approve" =>
    expectOnly body ["call", "arguments"]
    let readEdit (edit : Json) : Read Edit := do pure ⟨← payloadCid edit, ← payloadBytes edit, editIsValid line⟩
    return .approve (← id) (← optional body "arguments" readEdit)
  | "deny" => return .deny (← id) ((← optional body "reason" payloadBytes).getD 0)
  | "resolve" =>
    match ← required body "outcome" variant with
    | ("retry", _) => return .retry (← id)
    | ("done", text) => return .resolve (← id) false (← payloadBytes text)
    | ("failed", text) => return .resolve (← id) true (← payloadBytes text)
    | (other, _) => unmodelled s!"the resolution {other}"
  | "grant" =>
    let limit ← required body "limit" Json.getStr?
    let amount ← required body "amount" Json.getNat?
    return (Budget.all.find? (·.name == limit)).elim .foreign (.grant · amount)
  | "cancel" => return .cancel
  | "adopt" => return .adopt
  | "amend" =>
    let cid ← required body "definition" Json.getStr?
    let some definition := definitions.lookup cid | throw s!"no earlier line of this run describes {cid}"
    return .amend definition
  | "program_request" => return .request
  | "program_reply" =>
    expectOnly body ["message", "original", "usage"]
    return .programReply (← bytesOf "message") (← bytesOf "original") (← optional body "usage" readUsage)
  | "program_call" =>
    let declared := (← optional body "effect" readEffect).getD .write
    let arguments ← required body "arguments" payloadCid
    return .call (← required line "tool" Json.getStr?) declared arguments (← bytesOf "arguments")
  | "launch" => return .launch (← id)
  | "program_end" => expectOnly body []; return .programEnd
  | "start" | "overflow" | "child" => return .foreign
  | other => unmodelled s!"the event {other}"

end Reseal.Checker
