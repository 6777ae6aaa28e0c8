import Model.History

/-!
# Example runs

The first examples show that the theorems are about something: calls do get released, and runs do halt. The others show
that each exception in `Theorems.lean` is needed. Lean's kernel checks them all by running the model.
-/

namespace Reseal.Examples

/-- An agent in `task` mode with one tool, `pay`, which is a write. -/
def agent : Definition where
  outside := false
  mode := .task
  effectOf tool := if tool = "pay" then some .write else none
  asks _ := false
  isLocal _ := false
  deduplicates _ := true
  check := false
  budget _ := none
  inputPrice := 0
  outputPrice := 0
  inputBytes := 100
  replyBytes := 100
  resultBytes := 100
  callsPerReply := 10

def loop : Definition := { agent with outside := true, mode := .auto, effectOf := fun _ => none }

def limited (definition : Definition) (budget : Budget) (limit : Nat) : Definition :=
  { definition with budget := fun other => if other = budget then some limit else none }

/-- Feeds events that each answer the latest step. -/
def run (first : Definition) (events : List Event) : Run :=
  events.foldl (fun run event => run.feed (.event run.state.step event fun _ => .done)) { state := start first }

def released (run : Run) : List Action := run.history.reverse.flatMap (·.output.released)

def paying : Reply :=
  { bytes := 10, finish := .stop, usage := some ⟨5, 5⟩, calls := [⟨"pay", "5 cents", true, "pay 5"⟩], answer := .empty }
def asksToPay : List Event := [.input 1, .reply paying]
def payId : CallId := ⟨2, 0⟩
def payment : Action := ⟨payId, "pay", .write, "5 cents"⟩
def approved : List Event := asksToPay ++ [.approve payId none]

/-! ## The rules at work -/

-- A write waits for its approval, and then runs with the arguments that were approved.
example : (run agent asksToPay).state.status = .approval ∧ released (run agent asksToPay) = [] := by decide +kernel
example : released (run agent approved) = [payment] := by decide +kernel
example : released (run agent (asksToPay ++ [.approve payId (some ⟨"1 cent", 6, true⟩)])) =
    [{ payment with arguments := "1 cent" }] := by decide +kernel
example : released (run { agent with mode := .chat } approved) = [] := by decide +kernel

-- After a restart it is unknown. A second approval is refused, and a retry releases it again.
example : (run agent approved).state.status = .tools ∧ (run agent approved).state.restart.status = .unknown := by
  decide +kernel
example : released (run agent (approved ++ [.approve payId none])) = [payment] := by decide +kernel
example : released (run agent (approved ++ [.adopt, .retry payId])) = [payment, payment] := by decide +kernel

-- A budget holds the call back until a grant.
example : (run (limited agent .externalCalls 0) approved).state.halt = some (.budget .externalCalls 0 1) := by
  decide +kernel
example : released (run (limited agent .externalCalls 0) (approved ++ [.grant .externalCalls 1])) = [payment] := by
  decide +kernel

-- In an outside loop, a retry is no approval, and an amendment that makes a queued read a write gates it as one.
example : (run loop [.call "pay" .write "" 0, .amend { loop with mode := .task }, .retry ⟨1, 0⟩, .launch ⟨1, 0⟩]
    ).state.status = .approval := by decide +kernel
example : (run (limited loop .externalCalls 0)
    [.call "pay" .read "" 0, .amend { loop with mode := .task, effectOf := agent.effectOf }, .launch ⟨1, 0⟩]
    ).state.status = .approval := by decide +kernel

-- A queued read that an amendment turns into a write needs an approval, even in `auto` mode.
example : (run (limited loop .externalCalls 0)
    [.call "pay" .read "" 0, .amend { loop with effectOf := agent.effectOf }, .launch ⟨1, 0⟩]
    ).state.status = .approval := by decide +kernel

/-! ## The exceptions -/

-- Theorem 1: a call keeps the effect that was listed for its tool, even after an amendment has removed that listing.
example : released (run { limited loop .externalCalls 0 with effectOf := fun _ => some .read }
    [.call "pay" .write "" 0, .amend { loop with mode := .chat }, .launch ⟨1, 0⟩]) = [⟨⟨1, 0⟩, "pay", .read, ""⟩] := by
  decide +kernel

-- Theorem 3: a final answer may pass the budget of tokens. The run then finishes, and does not halt.
example :
    let over := run (limited agent .tokens 1) [.input 1, .reply { paying with calls := [], answer := .acceptable }]
    used agent .tokens over.history = 10 ∧ over.state.status = .finished := by decide +kernel

-- Theorem 3: the replies of an outside loop pass their budget, and only then does the run halt.
example : (run (limited loop .replies 1) [.programReply 0 0 none, .programReply 0 0 none]).state.halt =
    some (.budget .replies 1 2) := by decide +kernel

-- Theorem 3: the counters saturate, so a budget of `countMax` stops nothing.
example :
    let over := run (limited agent .tokens countMax) [.input 1, .reply { paying with usage := some ⟨countMax, 1⟩ }]
    countMax < used agent .tokens over.history ∧ over.state.halt = none := by decide +kernel

-- Theorem 5: such a budget takes no grant, so the halt for unreported usage stands.
example : (run (limited agent .tokens countMax) [.input 1, .reply { paying with usage := none }, .grant .tokens 1]
    ).state.halt = some (.unmetered .tokens) := by decide +kernel

-- Theorem 5: a cancelled outside loop takes nothing more from its program.
example : (run loop [.cancel, .request, .programReply 0 0 none, .call "pay" .read "" 0, .programEnd]
    ).state.step = 1 := by decide +kernel

end Reseal.Examples
