import Model.Step

/-!
# What it means to move on

For each status, `CanMoveOn` names the event that the status asks for, and what that event must achieve. None of them is
a cancellation or an amendment.
-/

namespace Reseal

/-- The event is accepted, and leads to a state that meets `goal`, however the local calls end. -/
def Achieves (s : State) (event : Event) (goal : State → Prop) : Prop :=
  ∀ outcomes, ∃ next, step s s.step event outcomes = some next ∧ goal next

def IsClosed (id : CallId) (s : State) : Prop := ∀ call ∈ s.calls, call.id ≠ id

def HasLeft (stage : Stage) (id : CallId) (s : State) : Prop := ∀ call ∈ s.calls, call.id = id → call.stage ≠ stage

/-- Some open call has this status, and `claim` holds for each one that does. -/
def EachCall (s : State) (status : CallStatus) (claim : CallId → Prop) : Prop :=
  (∃ call ∈ s.calls, s.callStatus call = status) ∧ ∀ call ∈ s.calls, s.callStatus call = status → claim call.id

def CanLift (s : State) : Halt → Prop
  -- A grant of what is missing is enough. The same budget halts the run again only when it needs still more.
  | .budget budget allowed found =>
    Achieves s (.grant budget (found - allowed)) fun next =>
      ∀ allowed' found', next.halt = some (.budget budget allowed' found') → found < found'
  -- The exception: a budget that stands at `countMax` takes no grant, so the grant that this halt asks for is refused.
  | .unmetered budget =>
    s.allowed budget < countMax → Achieves s (.grant budget 1) fun next => ∀ other, next.halt ≠ some (.unmetered other)
  -- This halt returns only if a further local call has run, and has failed too.
  | .repeatedFailure =>
    Achieves s .resume fun next => next.halt = some .repeatedFailure → 0 < next.output.localCalls

def finalAnswer : Reply := { bytes := 0, finish := .stop, usage := none, calls := [], answer := .acceptable }

def CanMoveOn (s : State) : Prop :=
  match s.status with
  | .halted => ∃ reason, s.halt = some reason ∧ CanLift s reason
  | .unknown => EachCall s .unknown fun id => Achieves s (.resolve id false 0) (IsClosed id)
  | .tools => EachCall s .ready fun id => Achieves s (.result id false 0) (IsClosed id)
  | .approval => EachCall s .approval fun id =>
    Achieves s (.approve id none) (HasLeft .approval id) ∧ Achieves s (.deny id 0) (IsClosed id)
  | .model => Achieves s (.reply finalAnswer) fun next => next.phase = .check ∨ next.phase = .finished
  | .check => Achieves s (.check true 0) (·.phase = .finished)
  | .program =>
    if s.calls = [] then Achieves s .programEnd (·.phase = .finished)
    else EachCall s .queued fun id => Achieves s (.launch id) fun next => HasLeft .queued id next ∨ next.halt.isSome
  | .finished =>
    if s.definition.outside then Achieves s (.programReply 0 0 none) (·.phase = .program)
    else Achieves s (.input 0) (·.phase = .model)
  -- The exception: an outside loop is idle only after a person has cancelled it, and that is final.
  | .idle => ¬s.definition.outside → Achieves s (.input 0) (·.phase = .model)
  | .stuck => False

end Reseal
