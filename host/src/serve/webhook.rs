//! Posts to a URL when a run starts to wait for a person, whichever process drives it.
//!
//! A thread looks at the store, and announces each wait that it has not announced before. It keeps the ids of those in a
//! file, so a restart neither repeats them all nor misses one. The headers are those of Standard Webhooks.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use data_encoding::BASE64;
use reqwest::{Client, Url, header::CONTENT_TYPE};
use reseal_kernel::State;
use ring::hmac;
use serde_json::json;

use super::{
    Server,
    backoff::Backoff,
    waiting::{self, Wait},
};
use crate::{Error, ErrorKind, Head, Location, Result, atomic_file, console::output, file_tree::INDEX_FOLDER, net};

const SECRET_VARIABLE: &str = "RESEAL_WEBHOOK_SECRET";
const TIMEOUT: Duration = Duration::from_secs(15);
const ID_DIGITS: usize = 32;

pub(super) struct Webhook {
    target: Url,
    client: Client,
    secret: Option<hmac::Key>,
    /// Where people reach the console.
    public_url: String,
    /// The waits that were announced and have not ended, and the file that keeps them.
    announced: BTreeSet<String>,
    file: PathBuf,
    /// For each wait that could not be announced, when to try next.
    retries: HashMap<String, Backoff>,
}

fn short_hash(parts: &[&[u8]]) -> String {
    blake3::hash(&parts.concat()).to_hex()[..ID_DIGITS].into()
}

fn id_of_wait(head: &Head) -> String {
    // A run can fail or lose a write again at the same root. Each such time is a commit, but so is an erasure.
    let can_recur = !matches!(head.notes.state, Some(State::Approval | State::Halted));
    let commits = if can_recur { head.generation } else { 0 };
    short_hash(&[head.id.as_bytes(), head.root.digest(), &commits.to_be_bytes()])
}

fn secret_from_environment() -> Result<Option<hmac::Key>> {
    let Some(written) = std::env::var_os(SECRET_VARIABLE) else { return Ok(None) };
    let encoded = written.to_str().and_then(|written| written.trim().strip_prefix("whsec_"));
    match encoded.and_then(|encoded| BASE64.decode(encoded.as_bytes()).ok()) {
        Some(secret) if !secret.is_empty() => Ok(Some(hmac::Key::new(hmac::HMAC_SHA256, &secret))),
        _ => Err(Error::new(ErrorKind::Usage, format!("{SECRET_VARIABLE} cannot be read"))
            .with_hint("write whsec_ and then the output of `openssl rand -base64 32`")),
    }
}

impl Webhook {
    pub(super) fn new(target: &str, public_url: &str, store: &Location) -> Result<Self> {
        let target = net::parse_url(target).map_err(|error| error.within("--webhook").with_kind(ErrorKind::Usage))?;
        let name = short_hash(&[target.as_str().as_bytes()]);
        let file = store.local_folder().join(INDEX_FOLDER).join(format!("webhook-{name}"));
        Ok(Self {
            client: net::client(&target)?,
            target,
            secret: secret_from_environment()?,
            public_url: public_url.into(),
            // Without the file, all that waits now is announced.
            announced: fs::read_to_string(&file).unwrap_or_default().lines().map(String::from).collect(),
            file,
            retries: HashMap::new(),
        })
    }

    pub(super) fn start(mut self, server: &Arc<Server>) {
        server.repeat("the webhook", move |server| self.announce_new_waits(server));
    }

    fn announce_new_waits(&mut self, server: &Server) -> Result<()> {
        let announced_before = self.announced.clone();
        let mut current_ids = BTreeSet::new();
        server.for_each_head(&waiting::candidates(), |head| {
            let id = id_of_wait(&head);
            let is_due = self.retries.get(&id).is_none_or(Backoff::is_due);
            if is_due && !self.announced.contains(&id) && !server.stop.is_cancelled() {
                self.try_to_announce(server, head, &id);
            }
            current_ids.insert(id);
        })?;
        self.announced.retain(|id| current_ids.contains(id));
        self.retries.retain(|id, _| current_ids.contains(id));
        if self.announced == announced_before { Ok(()) } else { self.save() }
    }

    fn save(&self) -> Result<()> {
        // If the folder cannot be made, writing the file says why.
        _ = self.file.parent().map(atomic_file::make_private_folder);
        atomic_file::write_text(&self.file, &self.announced.iter().flat_map(|id| [id, "\n"]).collect::<String>())
    }

    fn try_to_announce(&mut self, server: &Server, head: Head, id: &str) {
        let run = head.name.clone();
        match self.announce(server, head, id) {
            Ok(true) => {
                server.metrics.webhook_deliveries.add_one();
                self.announced.insert(id.into());
            }
            Ok(false) => {}
            Err(error) => {
                server.metrics.webhook_failures.add_one();
                let backoff = Backoff::after(self.retries.get(id).copied());
                self.retries.insert(id.into(), backoff);
                let error = error.within(format!("run {run} was not announced"));
                output::print_error(&error.with_note(backoff.in_words()));
            }
        }
    }

    /// Says whether the run waits, and so was announced.
    fn announce(&self, server: &Server, head: Head, id: &str) -> Result<bool> {
        let (run, root) = (head.name.clone(), head.root);
        let Some((family, waits)) = server.waits_of(&head)? else { return Ok(false) };
        let wait = &waits[0];
        let what = match wait {
            Wait::Approval(_) => "waits for approval",
            Wait::Unknown(_) => "has a write whose outcome is unknown",
            Wait::Halted(_) => "has halted",
            Wait::Failed => "has failed",
        };
        // Nothing that a model or a user wrote is sent, since the receiver is often a chat that many can read.
        let url = format!("{}/#/runs/{run}", self.public_url);
        let text = format!("Run {run} {what}: {url}");
        let step = family.status.step;
        let body = json!({"type": "run.waiting", "run": run, "step": step, "root": root, "state": wait.name(), "url": url, "text": text});
        self.post(server, id, body.to_string())?;
        Ok(true)
    }

    fn post(&self, server: &Server, id: &str, body: String) -> Result<()> {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut request = self.client.post(self.target.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", id).header("webhook-timestamp", seconds);
        if let Some(secret) = &self.secret {
            let signature = hmac::sign(secret, format!("{id}.{seconds}.{body}").as_bytes());
            request = request.header("webhook-signature", format!("v1,{}", BASE64.encode(signature.as_ref())));
        }
        // The path of a webhook is often its secret.
        let origin = self.target.origin().ascii_serialization();
        let failed = |what: String| Err(Error::new(ErrorKind::Io, format!("the webhook at {origin} {what}")));
        match net::send(request.body(body), TIMEOUT, &server.stop) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => failed(format!("answered with the status {}", response.status())),
            Err(cause) => failed(format!("did not answer ({cause})")),
        }
    }
}
