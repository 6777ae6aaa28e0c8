import Model.Step

/-! # The kernel's names for the model's values -/

namespace Reseal

def Mode.name : Mode → String
  | .chat => "chat" | .task => "task" | .auto => "auto"

def Effect.name : Effect → String
  | .read => "read" | .idempotent => "idempotent" | .write => "write"

def Finish.name : Finish → String
  | .stop => "stop" | .length => "length" | .pause => "pause" | .malformed => "malformed"

def Stage.name : Stage → String
  | .approval => "approval" | .queued => "queued" | .released => "released" | .unknown => "unknown"

def CallStatus.name : CallStatus → String
  | .ready => "ready" | .queued => "queued" | .approval => "approval" | .unknown => "unknown"

def Phase.name : Phase → String
  | .idle => "idle" | .model => "model" | .tools => "tools" | .check => "check" | .finished => "finished"
  | .program => "program"

def Status.name : Status → String
  | .idle => "idle" | .model => "model" | .tools => "tools" | .approval => "approval" | .unknown => "unknown"
  | .check => "check" | .finished => "finished" | .halted => "halted" | .program => "program" | .stuck => "stuck"

def CallId.name (id : CallId) : String := s!"{id.step}.{id.index}"

def Budget.all : List Budget :=
  [.replies, .activationReplies, .localCalls, .externalCalls, .tokens, .cost, .corrections, .failedChecks]

/-- The key in an agent file's `[limits]`. -/
def Budget.name : Budget → String
  | .replies => "model_calls_per_episode"
  | .activationReplies => "model_calls_per_activation"
  | .localCalls => "local_calls_per_activation"
  | .externalCalls => "external_calls_per_episode"
  | .tokens => "tokens_per_episode"
  | .cost => "cost_per_episode"
  | .corrections => "corrections"
  | .failedChecks => "failed_checks"

/-- The key in a checkpoint's `spent`. -/
def Budget.counter : Budget → String
  | .replies => "model" | .activationReplies => "activation" | .localCalls => "local" | .externalCalls => "external"
  | .tokens => "tokens" | .cost => "cost" | .corrections => "corrections" | .failedChecks => "failed_checks"

end Reseal
