import Model.Step

/-!
# What a history says

The theorems are stated in these terms. Each is worked out from the accepted events and their outputs alone, and none
reads the model's state. So a rule cannot satisfy a theorem by keeping its own books wrongly.

Every list has the latest step first, and `first` is the definition with which the run started.
-/

namespace Reseal

def events (history : List Sealed) : List Event := history.map (·.event)

/-- The ids of all the calls that were released, once for each release. -/
def releases (history : List Sealed) : List CallId := history.flatMap fun sealed => sealed.output.released.map (·.id)

/-- The definition of the latest amendment, or else the first. -/
def inForce (first : Definition) : List Event → Definition
  | [] => first
  | .amend definition :: _ => definition
  | _ :: past => inForce first past

/-- The action that an event asks for under this id. An agent's call has the effect of its tool in `definition`. -/
def Event.asksFor (definition : Definition) (id : CallId) : Event → Option Action
  | .reply { calls, .. } => do
    let written ← calls[id.index]?
    let effect ← definition.effectOf written.tool
    some ⟨id, written.tool, effect, written.arguments⟩
  | .call tool declared arguments _ => some ⟨id, tool, declared, arguments⟩
  | _ => none

/-- The action that the language model or the program asked for, in the step that `id` names. -/
def askedFor (first : Definition) (id : CallId) : List Event → Option Action
  | [] => none
  | event :: past =>
    if id.step = past.length + 1 then event.asksFor (inForce first past) id else askedFor first id past

/-- Whether some definition of the run has listed this effect for the tool. -/
def WasListed (first : Definition) (log : List Event) (tool : String) (effect : Effect) : Prop :=
  ∃ definition, (definition = first ∨ .amend definition ∈ log) ∧ definition.effectOf tool = some effect

/--
The effect with which an action may be released: the one that the definition in force lists for its tool. If that lists
none, as may happen in an outside loop, it is the one that the program declared or one that an earlier one listed.
-/
def HasEffect (first : Definition) (log : List Event) (asked : Action) (effect : Effect) : Prop :=
  (∀ listed, (inForce first log).effectOf asked.tool = some listed → effect = listed) ∧
  (effect = asked.effect ∨ WasListed first log asked.tool effect)

/-- What a person approves: the action that was asked for, with their own arguments if they gave any. -/
def Action.withEdit (asked : Action) (edit : Option Edit) : Action :=
  { asked with arguments := (edit.map (·.arguments)).getD asked.arguments }

/-! ## Budgets -/

def Event.isReply : Event → Bool
  | .reply _ | .programReply .. => true
  | _ => false

def Event.usage : Event → Option Usage
  | .reply { usage, .. } | .programReply _ _ usage => usage
  | _ => none

def Event.boundsEpisode : Event → Bool
  | .input _ | .cancel | .programEnd => true
  | _ => false

/-- Whether this is an external result or a decision. -/
def Event.boundsActivation : Event → Bool
  | .result .. | .check .. | .approve .. | .deny .. | .resolve .. | .retry _ => true
  | _ => false

/-- Whether the latest reply has been corrected. -/
def isCorrected : List Sealed → Bool
  | [] => false
  | latest :: past => latest.output.corrected || (!latest.event.isReply && isCorrected past)

/-- What one step uses of each budget. This is the column "what it counts" in `docs/rules.md`. -/
def usedBy (first : Definition) (latest : Sealed) (past : List Sealed) : Budget → Nat
  | .replies | .activationReplies => if latest.event.isReply then 1 else 0
  | .localCalls => latest.output.localCalls
  | .externalCalls => latest.output.released.length
  | .tokens => tokensOf latest.event.usage
  | .cost => (inForce first (events past)).costOf latest.event.usage
  | .corrections => if latest.output.corrected ∧ (latest.event.isReply ∨ ¬isCorrected past) then 1 else 0
  | .failedChecks => if latest.event matches .check false _ then 1 else 0

/-- What the current episode, or the current activation, has used of a budget. This sum does not saturate. -/
def used (first : Definition) (budget : Budget) : List Sealed → Nat
  | [] => 0
  | latest :: past =>
    let startsAfresh := latest.event.boundsEpisode
      ∨ (latest.event.boundsActivation ∧ (budget = .activationReplies ∨ budget = .localCalls))
    (if startsAfresh then 0 else used first budget past) + usedBy first latest past budget

/-- The sum of the current episode's grants for a budget. -/
def grants (budget : Budget) : List Event → Nat
  | [] => 0
  | .grant raised amount :: past => grants budget past + if budget = raised then amount else 0
  | event :: past => if event.boundsEpisode then 0 else grants budget past

/-- Whether a reply of the current episode came with no usage, and no grant of tokens or money has followed it. -/
def hasUnreportedUsage : List Event → Bool
  | [] => false
  | .grant raised _ :: past => hasUnreportedUsage past && raised ≠ .tokens && raised ≠ .cost
  | event :: past => !event.boundsEpisode && ((event.isReply && event.usage.isNone) || hasUnreportedUsage past)

/--
What has been used of a budget, plus `more`, is at most its limit plus its grants. This says nothing about a budget that
is off. Nor does it about one that has been raised to `countMax`, because the kernel's counters saturate there.
-/
def Fits (first : Definition) (history : List Sealed) (budget : Budget) (more : Nat) : Prop :=
  ∀ limit, (inForce first (events history)).budget budget = some limit →
    limit + grants budget (events history) < countMax →
    used first budget history + more ≤ limit + grants budget (events history)

/-- None of the four budgets that are known only afterwards has been passed, or may have been without a report. -/
def NotOverspent (first : Definition) (history : List Sealed) : Prop :=
  (∀ budget ∈ [Budget.corrections, .failedChecks, .tokens, .cost], Fits first history budget 0) ∧
  (hasUnreportedUsage (events history) →
    ∀ budget ∈ [Budget.tokens, .cost], (inForce first (events history)).budget budget = none)

/-- The budgets allow one more reply. -/
def MayReply (first : Definition) (history : List Sealed) : Prop :=
  NotOverspent first history ∧ Fits first history .replies 1 ∧ Fits first history .activationReplies 1

end Reseal
