//! The exchanges in a store, indexed by their messages.
//!
//! The index is a tree. Each node is a list of messages that some run starts with, so a request is found by its hash.

use std::collections::{BTreeSet, HashMap};

use reseal_kernel::{Cid, Event, Exchange, Payload};
use reseal_wire::json::Raw;

use super::request::{FORMAT, History, Parameters, ReplyRequest};
use crate::{Head, Host, Result, Source};

/// A list of messages that some run starts with.
#[derive(Default)]
pub(super) struct Node {
    /// The first checkpoint that was found to end with these messages.
    pub(super) root: Option<Cid>,
    /// The messages that have followed them.
    pub(super) next_messages: Vec<Payload>,
    /// The replies to requests that had exactly these messages.
    pub(super) replies: Vec<RecordedReply>,
    /// The proxy's runs that end here, oldest first.
    pub(super) tips: Vec<Head>,
}

pub(super) struct RecordedReply {
    pub(super) message: Payload,
    pub(super) exchange: Exchange,
    pub(super) parameters: Parameters,
    /// What its client called the run, or else the run's name.
    pub(super) label: String,
    /// Whether the label came from a client.
    pub(super) is_named: bool,
    /// Whether any usage in it was streamed without being asked for.
    pub(super) volunteers_usage: bool,
    /// Whether this process has replayed it.
    pub(super) is_served: bool,
}

pub(super) struct Index {
    pub(super) nodes: HashMap<History, Node>,
    /// The messages that each known checkpoint ends with. Runs share prefixes, and this lets each be read once.
    histories: HashMap<Cid, History>,
    /// The models that recorded requests have named.
    pub(super) models: BTreeSet<String>,
}

impl Index {
    pub(super) fn load(host: &Host) -> Result<Self> {
        let nodes = HashMap::from([(History::EMPTY, Node::default())]);
        let mut index = Self { nodes, histories: HashMap::new(), models: BTreeSet::new() };
        for head in host.store.heads()? {
            let name = head.name.clone();
            index.add_run(&*host.store, head).map_err(|error| {
                error
                    .within(format!("run {name} cannot be read"))
                    .with_note("Repair it, or remove it with `reseal rm`.")
            })?;
        }
        Ok(index)
    }

    pub(super) fn reply_count(&self) -> usize {
        self.nodes.values().map(|node| node.replies.len()).sum()
    }

    /// The recorded prefixes of a request, longest first, each with its count of messages.
    pub(super) fn prefixes<'a>(&'a self, request: &'a ReplyRequest) -> impl Iterator<Item = (usize, &'a Node)> {
        let longest_first = request.histories.iter().enumerate().rev();
        longest_first.filter_map(|(count, history)| Some((count, self.nodes.get(history)?)))
    }

    /// Reads the steps of a run that are new here. A run that does not end with an exchange is not the proxy's.
    pub(super) fn add_run(&mut self, source: &dyn Source, head: Head) -> Result<()> {
        if !matches!(source.checkpoint(head.root)?.event, Event::Observed { exchange: Some(_), .. }) {
            return Ok(());
        }
        let mut new_steps = Vec::new();
        let mut next = Some(head.root);
        while let Some(root) = next.filter(|root| !self.histories.contains_key(root)) {
            let checkpoint = source.checkpoint(root)?;
            next = checkpoint.parent;
            new_steps.push((root, checkpoint.event));
        }

        let mut history = next.map_or(History::EMPTY, |known_root| self.histories[&known_root]);
        for (root, event) in new_steps.into_iter().rev() {
            let Event::Observed { message, exchange, .. } = event else { continue };
            if let Some(exchange) = exchange {
                self.add_reply(source, &head, history, message, exchange)?;
            }
            history = self.add_message(source, history, message)?;
            self.nodes.entry(history).or_default().root.get_or_insert(root);
            self.histories.insert(root, history);
        }

        // An imported run is replayed, and never extended.
        let tips = &mut self.nodes.entry(history).or_default().tips;
        if head.notes.conversation.is_some() && tips.iter().all(|tip| tip.id != head.id) {
            tips.push(head);
        }
        Ok(())
    }

    /// Notes that `message` has followed `history`, and gives the history of both.
    fn add_message(&mut self, source: &dyn Source, history: History, message: Payload) -> Result<History> {
        let identity = match source.text(message)? {
            Some(text) => FORMAT.message_identity(&text),
            // It was erased, so nothing can match it.
            None => message.cid().to_string(),
        };
        let following = history.followed_by(&identity);
        if !self.nodes.contains_key(&following) {
            self.nodes.entry(history).or_default().next_messages.push(message);
        }
        Ok(following)
    }

    fn add_reply(
        &mut self,
        source: &dyn Source,
        run: &Head,
        history: History,
        message: Payload,
        exchange: Exchange,
    ) -> Result<()> {
        let envelope = source.text(exchange.request)?.unwrap_or_default();
        let request = Raw::parse(&envelope);
        let client_label = run.notes.conversation.as_ref().filter(|label| !label.is_empty());
        self.models.extend(request.get("model").string());
        self.nodes.entry(history).or_default().replies.push(RecordedReply {
            message,
            exchange,
            parameters: Parameters::of(&envelope),
            label: client_label.unwrap_or(&run.name).clone(),
            is_named: client_label.is_some(),
            volunteers_usage: FORMAT.asks_for_stream(request) && !FORMAT.asks_for_usage(request),
            is_served: false,
        });
        Ok(())
    }
}
