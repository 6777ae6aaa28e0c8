import Model.Types

/-!
# Budgets

What is counted, and when a run halts. This follows `kernel/src/activation/budget.rs`.
-/

namespace Reseal.State

/-- The value of a budget, with this episode's grants. -/
def allowed (s : State) (budget : Budget) : Nat :=
  add ((s.definition.budget budget).getD countMax) (s.granted budget)

/-- The reason to halt, if what has been spent and `more` do not fit the budget. -/
def exceeded (s : State) (budget : Budget) (more : Nat) : Option Halt :=
  let found := add (s.spent budget) more
  if found ≤ s.allowed budget then none else some (.budget budget (s.allowed budget) found)

/-- Usage that was not reported is unknown rather than zero, so a budget that is on cannot be enforced. -/
def unenforceable (s : State) (budget : Budget) : Option Halt :=
  if s.unmetered ∧ (s.definition.budget budget).isSome then some (.unmetered budget) else none

/-- The first reason to halt among the budgets whose spending is known only afterwards. -/
def overspent (s : State) : Option Halt :=
  s.exceeded .corrections 0 <|> s.exceeded .failedChecks 0
    <|> s.exceeded .tokens 0 <|> s.unenforceable .tokens
    <|> s.exceeded .cost 0 <|> s.unenforceable .cost

/-- Why the budgets allow no further reply. -/
def replyBlocked (s : State) : Option Halt :=
  s.overspent <|> s.exceeded .replies 1 <|> s.exceeded .activationReplies 1

/-- Why the budgets allow no further release. -/
def releaseBlocked (s : State) : Option Halt :=
  s.overspent <|> s.exceeded .externalCalls 1

/-- Halts if there is a reason. The first reason found is the one that stands. -/
def haltFor (s : State) (reason : Option Halt) : State :=
  { s with halt := s.halt <|> reason }

def haltIfOverspent (s : State) : State := s.haltFor s.overspent

def isHaltedByBudget (s : State) : Bool := s.halt.any (· ≠ .repeatedFailure)

def spend (s : State) (budget : Budget) (amount : Nat) : State :=
  { s with spent := fun other => if other = budget then add (s.spent other) amount else s.spent other }

def countReply (s : State) (usage : Option Usage) : State :=
  let counted := (s.spend .replies 1).spend .activationReplies 1
  let charged := (counted.spend .tokens (tokensOf usage)).spend .cost (s.definition.costOf usage)
  { s with spent := charged.spent, unmetered := s.unmetered || usage.isNone, faulty := false }

/-- Sends the language model a correction. A reply costs one, however many faults it has. -/
def correct (s : State) : State :=
  { s.spend .corrections (if s.faulty then 0 else 1) with faulty := true, output.corrected := true }

/-- Resets the counters of an activation. One that a budget has halted has not ended, so its counters stand. -/
def startActivation (s : State) : State :=
  { s with spent := fun budget =>
      if (budget = .activationReplies ∨ budget = .localCalls) ∧ ¬s.isHaltedByBudget then 0 else s.spent budget }

/-- Clears everything that lasts for only one episode, and enters `phase`. -/
def resetEpisode (s : State) (phase : Phase) : State :=
  { definition := s.definition, step := s.step, releasedHere := s.releasedHere, output := s.output, phase }

/-- Raises a budget, and lifts a halt for any budget. Whatever still does not fit halts the run again when it is due. -/
def grant (s : State) (budget : Budget) (amount : Nat) : State :=
  { s with
    granted := fun other => if other = budget then add (s.granted other) amount else s.granted other
    unmetered := s.unmetered && budget ≠ .tokens && budget ≠ .cost
    halt := if s.isHaltedByBudget then none else s.halt }

end Reseal.State
