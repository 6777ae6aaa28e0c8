/-!
# Definitions, events and states

These are the kernel's types, without what no modelled rule reads. Most text is reduced to its size. Whatever needs a
JSON parser or a schema arrives with the event, as a *verdict*.
-/

namespace Reseal

/-- The largest count that the kernel stores. -/
def countMax : Nat := 2 ^ 53 - 1

/-- Adds two counts. The sum saturates at `countMax`. -/
def add (count more : Nat) : Nat := min (count + more) countMax

/-! ## Definitions -/

inductive Mode | chat | task | auto
  deriving DecidableEq

inductive Effect | read | idempotent | write
  deriving DecidableEq

inductive Permission | runs | needsApproval | refused
  deriving DecidableEq

/-- The eight budgets. `activationReplies` and `localCalls` count within an activation, and the rest in an episode. -/
inductive Budget
  | replies | activationReplies | localCalls | externalCalls | tokens | cost | corrections | failedChecks
  deriving DecidableEq

/-- What the rules know about an agent or an outside loop. Tools are known by their names. -/
structure Definition where
  /-- Whether a program owns the loop. -/
  outside : Bool
  mode : Mode
  /-- An agent has only the tools with an effect here. In an outside loop, this overrides what the program declares. -/
  effectOf : String → Option Effect
  /-- Whether every call to the tool needs approval, whatever the mode. -/
  asks : String → Bool
  /-- Whether the tool runs inside the kernel, as `memory_patch` does. -/
  isLocal : String → Bool
  /-- Whether equal calls to the tool in one reply run only once. -/
  deduplicates : String → Bool
  /-- Whether a final answer waits for a check. -/
  check : Bool
  /-- `none` means that the budget is off. -/
  budget : Budget → Option Nat
  /-- The prices are for a million tokens. -/
  inputPrice : Nat
  outputPrice : Nat
  inputBytes : Nat
  replyBytes : Nat
  resultBytes : Nat
  callsPerReply : Nat

/-- What the mode and `ask` let a call do. A call that needs approval is *gated*. -/
def Definition.permission (definition : Definition) (tool : String) (effect : Effect) : Permission :=
  if definition.mode = .chat ∧ effect ≠ .read then .refused
  else if definition.asks tool ∨ (definition.mode = .task ∧ effect ≠ .read) then .needsApproval
  else .runs

/-! ## Events -/

/-- The step that asked for a call, and the call's position in that step's reply. -/
structure CallId where
  step : Nat
  index : Nat
  deriving DecidableEq

/-- The tokens that a provider reported for a reply. -/
structure Usage where
  input : Nat
  output : Nat

/-- Usage that was not reported adds no tokens and no cost. It makes the run *unmetered* instead. -/
def tokensOf : Option Usage → Nat
  | some usage => usage.input + usage.output
  | none => 0

/-- The cost is rounded up, so that small replies are not free. -/
def Definition.costOf (definition : Definition) : Option Usage → Nat
  | some usage => (usage.input * definition.inputPrice + usage.output * definition.outputPrice + 999999) / 1000000
  | none => 0

-- Lean would otherwise unfold these large numbers whenever a proof compares two states, which takes minutes.
attribute [irreducible] countMax add Definition.costOf

/-- A call as the language model wrote it. -/
structure WrittenCall where
  tool : String
  arguments : String
  /-- A verdict: whether the arguments are JSON that fits the tool's schema. -/
  valid : Bool
  /-- A verdict: two calls have the same identity if their tools and the values of their arguments are equal. -/
  identity : String

/-- Why the language model stopped writing. -/
inductive Finish | stop | length | pause | malformed
  deriving DecidableEq

/-- A verdict on a reply's text. It is `faulty` if it imitates a tool's result or does not fit the output schema. -/
inductive Answer | empty | faulty | acceptable
  deriving DecidableEq

structure Reply where
  bytes : Nat
  finish : Finish
  usage : Option Usage
  calls : List WrittenCall
  answer : Answer
  /-- A verdict: whether the JSON is an assistant's message at all. -/
  readable : Bool := true

/-- Arguments that a person gives with an approval. -/
structure Edit where
  arguments : String
  bytes : Nat
  /-- A verdict, as in `WrittenCall`. -/
  valid : Bool

inductive Event
  -- Only an agent takes these.
  | input (bytes : Nat)
  | reply (reply : Reply)
  | check (passed : Bool) (bytes : Nat)
  | resume
  -- Both kinds of loop take these. `resolve` and `retry` are a person's two answers about a call in doubt.
  | result (id : CallId) (failed : Bool) (bytes : Nat)
  | approve (id : CallId) (edit : Option Edit)
  | deny (id : CallId) (bytes : Nat)
  | resolve (id : CallId) (failed : Bool) (bytes : Nat)
  | retry (id : CallId)
  | grant (budget : Budget) (amount : Nat)
  | cancel
  | adopt
  | amend (definition : Definition)
  -- Only an outside loop takes these, from its program.
  | request
  | programReply (messageBytes originalBytes : Nat) (usage : Option Usage)
  | call (tool : String) (declared : Effect) (arguments : String) (bytes : Nat)
  | launch (id : CallId)
  | programEnd
  /-- An event for a feature that the definition lacks, such as the end of a child. It is always refused. -/
  | foreign

/-- How a local call ends. `corrected` is the language model's fault, as with a bad patch, and `failed` the tool's. -/
inductive LocalOutcome | done | corrected | failed
  deriving DecidableEq

/-! ## States -/

/-- Exactly what a host is asked to run. -/
structure Action where
  id : CallId
  tool : String
  effect : Effect
  arguments : String
  deriving DecidableEq

inductive Stage | approval | queued | released | unknown
  deriving DecidableEq

/-- An open call: the action that was asked for, and what has happened to it since. -/
structure Call extends Action where
  stage : Stage
  identity : String := ""
  edited : Option String := none
  /-- Whether a person has approved it. Only an outside loop reads this. -/
  approved : Bool := false

inductive Phase | idle | model | tools | check | finished | program
  deriving DecidableEq

inductive Halt
  | budget (budget : Budget) (allowed found : Nat)
  | unmetered (budget : Budget)
  | repeatedFailure
  deriving DecidableEq

/-- What one step does to the world. No rule reads it. -/
structure Output where
  /-- What the host may now start. -/
  released : List Action := []
  /-- How many local calls ran. -/
  localCalls : Nat := 0
  /-- Whether the language model was sent a correction. -/
  corrected : Bool := false

structure State where
  definition : Definition
  phase : Phase
  step : Nat := 0
  halt : Option Halt := none
  spent : Budget → Nat := fun _ => 0
  granted : Budget → Nat := fun _ => 0
  /-- Whether a reply came with no usage, and no grant has accepted that since. -/
  unmetered : Bool := false
  calls : List Call := []
  /-- Whether the latest reply has already cost a correction. -/
  faulty : Bool := false
  /-- The calls that have failed in the current reply, and those that failed in the previous one. -/
  failed : List Call := []
  failedBefore : List Call := []
  /-- The calls that this process has released. It is the only field that a restart loses. -/
  releasedHere : List CallId := []
  /-- The output of the latest step. -/
  output : Output := {}

end Reseal
