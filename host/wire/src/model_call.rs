//! One call to a model, in any format: the request to send, and how it changes when a server refuses it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use reseal_kernel::Code;

use crate::{
    concessions::{Concessions, FilePlace},
    content,
    draft::{Draft, ModelReply},
    failure::Failure,
    finishing,
    format::{Format, Purpose},
    json::Raw,
    offered_tools::OfferedTools,
    outgoing::{self, FileSupport, Outgoing},
    prompt::{Prompt, Question, RecordedMessage},
    reply_reader::ReplyReader,
    stream::LiveReply,
    text_tools::{self, TextTurn},
};

/// What the calls of one context have in common.
#[derive(Default)]
struct Learned {
    concessions: Concessions,
    /// The withheld files that a person has been warned of, each with the position of its message.
    warned_of: BTreeSet<(usize, String)>,
}

/// A question in one format.
///
/// Send its [`body`](Self::body), with a new [`reader`](Self::reader) for each response. After a refusal, call
/// [`concede`](Self::concede), and send the new body if it says so. After a reply, call [`finish`](Self::finish).
pub struct ModelCall<'a> {
    format: &'a dyn Format,
    question: Question<'a>,
    tools: Arc<OfferedTools>,
    learned: Arc<Mutex<Learned>>,
    concessions: Concessions,
    /// The concessions that have been considered, so that none is encoded twice.
    tried: Vec<Concessions>,
    /// The hashes of the bodies that the server has refused.
    refused: HashSet<blake3::Hash>,
    /// What the concessions of this call cost, in words.
    warnings: Vec<String>,
}

impl<'a> ModelCall<'a> {
    /// Prepares a call. Nothing is sent.
    pub fn new(format: &'a dyn Format, question: Question<'a>) -> Self {
        let format_key = format.server().reply_path;
        // Within one context, tools are only ever added, so their count tells whether they have changed.
        let tools_key = (format_key, question.tools.len());
        let tools = question.tools_memo.get(tools_key, || OfferedTools::new(format, question.tools));
        let learned = question.server_memo.get((format_key, question.model.to_owned()), Mutex::<Learned>::default);
        let concessions = lock(&learned).concessions.clone();
        Self {
            format,
            question,
            tools,
            learned,
            concessions,
            tried: Vec::new(),
            refused: HashSet::new(),
            warnings: Vec::new(),
        }
    }

    /// The name of the model that is asked.
    pub fn model(&self) -> &str {
        self.question.model
    }

    /// The body of the request.
    pub fn body(&self) -> String {
        self.body_under(&self.concessions)
    }

    fn body_under(&self, concessions: &Concessions) -> String {
        let positions = 0..self.question.messages.len();
        let mut messages: Vec<_> = positions.map(|position| self.outgoing(position, concessions)).collect();
        if !self.question.has_native_tools || !self.format.server().files.in_results {
            messages = outgoing::move_files_out_of_results(messages);
        }
        let messages: Vec<_> = messages.iter().map(Outgoing::as_recorded).collect();
        if self.question.has_native_tools {
            return self.encode(&messages, &self.tools.encoded, concessions);
        }
        let turns = text_tools::as_text(&messages, self.question.tools);
        let messages: Vec<_> = turns.iter().map(|turn| TextTurn::as_recorded(turn)).collect();
        self.encode(&messages, &[], concessions)
    }

    /// The message at `position` as it is sent.
    fn outgoing(&self, position: usize, concessions: &Concessions) -> Outgoing<'a> {
        let mut recorded = self.question.messages[position];
        if position < concessions.unsigned_before {
            recorded.is_stale = true;
            recorded.is_unsigned = true;
        }
        let support = if self.question.takes_files { self.format.server().files } else { FileSupport::NONE };
        let withheld = concessions.withheld.iter().filter(|file| recorded.has_files && file.position == position);
        Outgoing::new(recorded, support, &withheld.map(|file| file.index).collect::<Vec<_>>())
    }

    fn encode(&self, messages: &[RecordedMessage<'_>], tools: &[String], concessions: &Concessions) -> String {
        let Question { model, parameters, stream, forbids_calls, abilities, context_tokens, .. } = self.question;
        let sends_schema = !concessions.omits_output_schema && self.may_enforce_output_schema();
        let prompt = Prompt {
            model,
            parameters,
            stream,
            forbids_calls,
            messages,
            tools,
            abilities,
            context_tokens,
            output_schema: self.question.output_schema.filter(|_| sends_schema).map(Raw::parse),
            dialect: concessions.dialect,
        };
        self.format.encode_request(&prompt).to_string()
    }

    /// Where enforcing the schema would keep the model from calling a tool, that waits until it has tried to answer.
    fn may_enforce_output_schema(&self) -> bool {
        let Question { output_schema, forbids_calls, has_native_tools, tools, messages, .. } = self.question;
        if output_schema.is_none() || forbids_calls {
            return false;
        }
        if tools.is_empty() || (has_native_tools && self.format.enforces_schema_beside_tools()) {
            return true;
        }
        let [correction_start, _] = Code::WrongAnswer.frame();
        messages.last().is_some_and(|last| last.view().text().starts_with(correction_start))
    }

    fn files(&self) -> Vec<FilePlace> {
        let mut places = Vec::new();
        for (position, message) in self.question.messages.iter().enumerate().filter(|(_, message)| message.has_files) {
            for (index, file) in content::files(message.view().content()).enumerate() {
                places.push(FilePlace { position, index, is_image: file.is_image() });
            }
        }
        places
    }

    /// Changes the request in answer to a refusal. Returns false if no change is left that might help.
    pub fn concede(&mut self, refusal: &Failure) -> bool {
        // Withholding other files is an alternative to the last attempt at that, and does not build on it.
        let withheld = lock(&self.learned).concessions.withheld.clone();
        let files = self.files();
        let mut remedies = Vec::new();
        for base in [Concessions { withheld, ..self.concessions.clone() }, self.concessions.clone()] {
            remedies.extend(base.remedies_for(refusal, self.question.messages.len(), &files));
        }
        if remedies.is_empty() {
            return false;
        }
        self.refused.insert(blake3::hash(self.body().as_bytes()));
        for remedy in remedies {
            if self.tried.contains(&remedy.concessions) {
                continue;
            }
            self.tried.push(remedy.concessions.clone());
            if !self.refused.contains(&blake3::hash(self.body_under(&remedy.concessions).as_bytes())) {
                self.concessions = remedy.concessions;
                self.warnings
                    .extend(remedy.cost.map(|cost| format!("the server refused a request, so {cost}: {refusal}")));
                self.warnings.dedup();
                return true;
            }
        }
        false
    }

    /// A reader for the body of one response.
    pub fn reader<'r>(&'r self, live: LiveReply<'r>, reply_bytes_max: u64) -> ReplyReader<'r> {
        ReplyReader::new(self.format.decoder(Purpose::Reply(&self.tools.names)), live, reply_bytes_max)
    }

    /// Takes the reply to the latest body. Returns it ready to be sealed, with any warnings that a person has not had.
    pub fn finish(mut self, draft: Draft) -> (ModelReply, Vec<String>) {
        let mut warnings = std::mem::take(&mut self.warnings);
        let mut learned = lock(&self.learned);
        for position in 0..self.question.messages.len() {
            for file in self.outgoing(position, &self.concessions).withheld() {
                if learned.warned_of.insert((position, file.clone())) {
                    warnings.push(format!("the model cannot take {file}, and was given a note instead"));
                }
            }
        }
        for file in draft.files() {
            warnings.push(format!("the reply has a file, {}, which is recorded but not shown", file.description()));
        }
        learned.concessions = self.concessions.clone();
        (finishing::finish(draft, self.format, &self.question, &self.tools.names), warnings)
    }
}

fn lock(learned: &Mutex<Learned>) -> MutexGuard<'_, Learned> {
    learned.lock().unwrap_or_else(PoisonError::into_inner)
}
