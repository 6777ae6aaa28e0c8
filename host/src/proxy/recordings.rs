//! The exchanges in a store, indexed by their messages: where a new one is added, and which one answers a request.

use std::collections::{BTreeSet, HashMap};

use reseal_kernel::{Cid, Event, Exchange, Payload, Role};

use super::{
    completion::Completion,
    request::{self, Asked, History, NO_MESSAGES},
};
use crate::{
    Error, ErrorKind, Head, Host, Result, Run, RunNotes, Snapshot, Source, json::Raw, record::conversation::role_of,
    runs::import::observed_agent,
};

/// How many recorded requests are compared with one that has no answer.
const CANDIDATES_MAX: usize = 64;

/// A list of messages that some run starts with.
#[derive(Default)]
struct Node {
    /// The first checkpoint that was found to end with these messages.
    root: Option<Cid>,
    /// The messages that have followed.
    next: Vec<Payload>,
    answers: Vec<Answer>,
    /// The proxy's runs that end here, oldest first.
    tips: Vec<Head>,
}

struct Answer {
    message: Payload,
    exchange: Exchange,
    parameters: blake3::Hash,
    /// What its client called the run, or else the run's name.
    label: String,
    is_named: bool,
    /// Whether any usage in it was streamed without being asked for.
    volunteers_usage: bool,
    is_served: bool,
}

pub(super) struct Recordings {
    host: Host,
    nodes: HashMap<History, Node>,
    histories: HashMap<Cid, History>,
    pub(super) models: BTreeSet<String>,
}

impl Recordings {
    pub(super) fn load(host: Host) -> Result<Self> {
        let nodes = HashMap::from([(NO_MESSAGES, Node::default())]);
        let mut recordings = Self { host, nodes, histories: HashMap::new(), models: BTreeSet::new() };
        for head in recordings.host.store.heads()? {
            let place = format!("run {} cannot be read, so mend or `reseal rm` it", head.name);
            recordings.learn(head).map_err(|error| error.within(place))?;
        }
        Ok(recordings)
    }

    pub(super) fn count(&self) -> usize {
        self.nodes.values().map(|node| node.answers.len()).sum()
    }

    /// Reads the steps of a run that are new here.
    fn learn(&mut self, head: Head) -> Result<()> {
        let source: &dyn Source = &*self.host.store;
        if !matches!(source.checkpoint(head.root)?.event, Event::Observed { exchange: Some(_), .. }) {
            return Ok(());
        }
        let (mut steps, mut next) = (Vec::new(), Some(head.root));
        while let Some(root) = next.filter(|root| !self.histories.contains_key(root)) {
            let checkpoint = source.checkpoint(root)?;
            next = checkpoint.parent;
            steps.push((root, checkpoint.event));
        }
        let mut history = next.map_or(NO_MESSAGES, |root| self.histories[&root]);
        let label = head.notes.conversation.as_ref().filter(|label| !label.is_empty()).unwrap_or(&head.name);
        for (root, event) in steps.into_iter().rev() {
            let Event::Observed { message, exchange, .. } = event else { continue };
            let identity = source.text(message)?.map(|text| request::message_identity(Raw::parse(&text)));
            let following = request::extended(history, &identity.unwrap_or_else(|| message.cid().to_string()));
            let is_new = !self.nodes.contains_key(&following);
            let node = self.nodes.entry(history).or_default();
            node.next.extend(is_new.then_some(message));
            if let Some(exchange) = exchange {
                let envelope = source.text(exchange.request)?.unwrap_or_default();
                let (parameters, label) = (request::parameters_identity(&envelope), label.clone());
                let is_named = head.notes.conversation.as_ref().is_some_and(|label| !label.is_empty());
                let volunteers_usage = request::delivery(Raw::parse(&envelope)) == (true, false);
                node.answers.push(Answer {
                    message,
                    exchange,
                    parameters,
                    label,
                    is_named,
                    volunteers_usage,
                    is_served: false,
                });
                self.models.extend(Raw::parse(&envelope).get("model").string());
            }
            history = following;
            self.nodes.entry(history).or_default().root.get_or_insert(root);
            self.histories.insert(root, history);
        }
        self.nodes.entry(history).or_default().tips.extend(head.notes.conversation.is_some().then_some(head));
        Ok(())
    }

    /// The recorded prefixes of a request, longest first, each with its count of messages.
    fn prefixes<'a>(&'a self, asked: &'a Asked) -> impl Iterator<Item = (usize, &'a Node)> {
        asked.histories.iter().enumerate().rev().filter_map(|(count, history)| Some((count, self.nodes.get(history)?)))
    }

    /// Refuses a name that is not the proxy's to use, before the upstream is paid.
    pub(super) fn check_label(&self, label: &str) -> Result<()> {
        crate::store::name::check_name(label)?;
        match self.host.store.head(label)? {
            Some(head) if head.notes.conversation.as_deref() != Some(label) => Err(Error::new(
                ErrorKind::NameTaken,
                format!("run {label} exists, and was not recorded under that header"),
            )
            .with_hint("choose another name")),
            _ => Ok(()),
        }
    }

    /// Seals an exchange durably, and gives its REF.
    pub(super) fn record(&mut self, asked: &Asked, completion: &Completion) -> Result<String> {
        self.append(asked, completion).or_else(|_| {
            // Another process may have removed what was to be built on.
            *self = Self::load(self.host.clone())?;
            self.append(asked, completion)
        })
    }

    fn append(&mut self, asked: &Asked, completion: &Completion) -> Result<String> {
        let (mut run, held) = match self.take_tip(asked) {
            Some(found) => found,
            None => self.branch(asked)?,
        };
        for text in &asked.messages[held..] {
            let role = role_of(Raw::parse(text));
            run.stage_with(text.as_bytes(), |message| Event::observed(role, message, None))?;
        }
        let parameters = request::parameters_identity(&asked.envelope);
        let answers = self.nodes.get(&asked.history()).into_iter().flat_map(|node| &node.answers);
        let repeat = answers.filter(|it| it.parameters == parameters).map(|it| it.exchange.repeat + 1).max();
        let texts = [&completion.message, &asked.envelope, &completion.rest];
        let [message, request, response] = texts.map(|text| Payload::new(text.as_bytes(), None));
        let exchange = Some(Exchange::new(request.0, response.0, repeat.unwrap_or(0)));
        let event = Event::observed(Role::Assistant, message.0, exchange);
        run.stage(event, vec![message.1, request.1, response.1])?;
        run.commit()?;
        self.learn(run.head.clone())?;
        Ok(format!("{}@{}", run.name(), run.status().step))
    }

    /// Opens the run that a request goes on from, and says how many of its messages that holds.
    fn take_tip(&mut self, asked: &Asked) -> Option<(Run, usize)> {
        let is_own = |tip: &Head| tip.notes.conversation.as_deref() == Some(asked.label.as_deref().unwrap_or_default());
        let (held, at) =
            self.prefixes(asked).find_map(|(count, node)| Some((count, node.tips.iter().position(is_own)?)))?;
        let tip = self.nodes.get_mut(&asked.histories[held])?.tips.remove(at);
        let run = self.host.run(&tip.name).ok()?;
        ((&run.head.id, run.head.root) == (&tip.id, tip.root)).then_some((run, held))
    }

    /// Starts a run on the longest prefix that is recorded.
    fn branch(&self, asked: &Asked) -> Result<(Run, usize)> {
        let name = match &asked.label {
            Some(label) if self.host.store.head(label)?.is_none() => label.clone(),
            label => self.host.fresh_name(label.as_deref().unwrap_or("proxy"))?,
        };
        let notes = RunNotes { conversation: Some(asked.label.clone().unwrap_or_default()), ..RunNotes::default() };
        let Some((held, root)) = self.prefixes(asked).find_map(|(count, node)| Some((count, node.root?))) else {
            // Parameters are in each exchange, so that conversations which differ in them can share a prefix.
            return Ok((Run::stage_start(&self.host, &name, &observed_agent(r#"{"messages":[]}"#), notes)?, 0));
        };
        let prefix = Snapshot::new(self.host.store.clone(), self.host.engine.clone(), root);
        Ok((Run::stage_copy(&self.host, &name, &prefix, notes)?, held))
    }

    /// The next answer that was recorded for an equal request, and whether a stream of it has its usage.
    pub(super) fn serve(&mut self, asked: &Asked) -> Result<(Completion, bool)> {
        let parameters = request::parameters_identity(&asked.envelope);
        let answers = self.nodes.get_mut(&asked.history()).into_iter().flat_map(|node| &mut node.answers);
        let mut equal: Vec<&mut Answer> = answers.filter(|answer| answer.parameters == parameters).collect();
        if let Some(label) = &asked.label {
            let is_known = equal.iter().any(|answer| answer.label == *label);
            // An import has lost its header's name, but another header's answers are not this one's.
            equal.retain(|answer| if is_known { answer.label == *label } else { !answer.is_named });
        }
        let count = equal.len();
        let Some(answer) = equal.into_iter().filter(|it| !it.is_served).min_by_key(|it| it.exchange.repeat) else {
            let why = match count {
                0 => format!("this request was never recorded: {}. Record it with --upstream", self.difference(asked)?),
                _ => format!(
                    "this request has had all its recorded answers ({count}). Start the proxy again to serve them anew"
                ),
            };
            return Err(Error::new(ErrorKind::NotRecorded, why));
        };
        let source: &dyn Source = &*self.host.store;
        let erased =
            || Error::new(ErrorKind::NotRecorded, "the answer to this request was erased. Record it with --upstream");
        let [message, rest] = [answer.message, answer.exchange.response].map(|it| source.text(it)?.ok_or_else(erased));
        let completion = Completion { message: message?, rest: rest? };
        answer.is_served = true;
        Ok((completion, asked.wants_usage || answer.volunteers_usage))
    }

    /// How a request differs from the recorded one that is nearest to it.
    fn difference(&self, asked: &Asked) -> Result<String> {
        let Some((held, node)) = self.prefixes(asked).next() else { return Ok("nothing is recorded".into()) };
        let read = |payloads: &mut dyn Iterator<Item = Payload>| {
            let source: &dyn Source = &*self.host.store;
            payloads.take(CANDIDATES_MAX).filter_map(|it| source.text(it).transpose()).collect::<Result<Vec<_>>>()
        };
        let (path, sent, candidates): (_, _, Vec<String>) = match asked.messages.get(held) {
            Some(message) => {
                let essence = |text: &String| request::essence(Raw::parse(text)).to_string();
                let recorded = read(&mut node.next.iter().copied())?;
                (format!("messages[{held}]"), essence(message), recorded.iter().map(essence).collect())
            }
            None => {
                let parameters = |text: &String| request::parameters(text).to_string();
                let recorded = read(&mut node.answers.iter().map(|answer| answer.exchange.request))?;
                (String::new(), parameters(&asked.envelope), recorded.iter().map(parameters).collect())
            }
        };
        let nearest = candidates.iter().max_by_key(|recorded| request::shared_bytes(recorded, &sent));
        Ok(match nearest.and_then(|it| request::first_difference(&path, Raw::parse(it), Raw::parse(&sent), 0)) {
            Some(difference) if path.is_empty() => format!("the parameter {difference}"),
            Some(difference) => difference,
            None if path.is_empty() && nearest.is_some() => "it was recorded only under another X-Reseal-Run".into(),
            None if path.is_empty() => format!("no recorded request ends before messages[{held}]"),
            None => format!("no recorded request goes on to {path}"),
        })
    }
}
