//! The two transports in which answers come back on one long stream: stdio, and the older HTTP with server-sent events.

use std::{
    io::{self, BufRead, BufReader, Read},
    process::{ChildStdin, ChildStdout},
    sync::Arc,
    thread,
};

use futures_util::StreamExt;
use reqwest::{
    Client, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::AsyncWriteExt,
    sync::{Mutex, mpsc},
};

use super::{
    MESSAGE_BYTES_MAX,
    http::{EVENT_STREAM, HttpError, JSON, events, failure_of_status},
    inbox::Inbox,
};
use crate::net;

/// Only a few, so that a server that talks without end is slowed down and memory stays bounded.
const QUEUED_MESSAGES_MAX: usize = 4;

#[derive(Clone)]
enum Outgoing {
    /// It is `None` once it has been closed.
    Stdin(Arc<Mutex<Option<tokio::process::ChildStdin>>>),
    Post(Client, Url, HeaderMap),
}

pub(super) struct Channel {
    inbox: Inbox,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
    outgoing: Outgoing,
}

impl Channel {
    pub(super) fn over_pipes(stdout: ChildStdout, stdin: ChildStdin, inbox: &Inbox) -> io::Result<Self> {
        let stdin = tokio::process::ChildStdin::from_std(stdin)?;
        let (sender, incoming) = mpsc::channel(QUEUED_MESSAGES_MAX);
        let reader_inbox = inbox.clone();
        thread::spawn(move || {
            let mut stdout = BufReader::new(stdout);
            while let Some(line) = next_message(&mut stdout) {
                if reader_inbox.read(&line).is_some_and(|message| sender.blocking_send(message).is_err()) {
                    break;
                }
            }
        });
        Ok(Self { inbox: inbox.clone(), incoming, outgoing: Outgoing::Stdin(Arc::new(Mutex::new(Some(stdin)))) })
    }

    /// Opens the stream at `url`. Its first event says where messages are to be posted.
    pub(super) async fn over_events(
        client: Client,
        url: Url,
        headers: HeaderMap,
        inbox: &Inbox,
    ) -> Result<Self, String> {
        let request = client.get(url.clone()).headers(headers.clone()).header(ACCEPT, EVENT_STREAM);
        let response = request.send().await.and_then(reqwest::Response::error_for_status);
        let mut events = events(response.map_err(|cause| net::with_causes(&cause))?);
        let endpoint = loop {
            match events.next().await {
                Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => break event.data.unwrap_or_default(),
                Some(Ok(_)) => {}
                _ => return Err("its stream ended before it named an endpoint".into()),
            }
        };
        // The headers may hold a token, which must go to no other server.
        let endpoint = url.join(endpoint.trim()).ok().filter(|endpoint| endpoint.origin() == url.origin());
        let endpoint = endpoint.ok_or("its stream names an endpoint on another server")?;

        let (sender, incoming) = mpsc::channel(QUEUED_MESSAGES_MAX);
        let reader_inbox = inbox.clone();
        tokio::spawn(async move {
            // The stream has no end of its own, so it is dropped with the connection.
            let mut events = std::pin::pin!(events.take_until(sender.closed()));
            while let Some(Ok(event)) = events.next().await {
                if let Some(message) = reader_inbox.read(event.data.unwrap_or_default().as_bytes()) {
                    _ = sender.send(message).await;
                }
            }
        });
        Ok(Self { inbox: inbox.clone(), incoming, outgoing: Outgoing::Post(client, endpoint, headers) })
    }
}

/// A message is one line, unless the server has indented its JSON. Then it runs from a lone brace to the closing one.
fn next_message(stream: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut message = next_line(stream)?;
    let mut is_open = message.trim_ascii_end() == b"{";
    while is_open {
        let line = next_line(stream).filter(|line| message.len() + line.len() <= MESSAGE_BYTES_MAX)?;
        match line.first() {
            Some(b'}') => is_open = false,
            // The lone brace was only a line of a log.
            Some(b'{') => {
                message.clear();
                is_open = line.trim_ascii_end() == b"{";
            }
            _ => {}
        }
        message.extend(line);
    }
    Some(message)
}

/// `None` at the end of the stream, or at a line that is too long to hold. Either ends the connection.
fn next_line(stream: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = stream.take(MESSAGE_BYTES_MAX as u64 + 1).read_until(b'\n', &mut line).ok()?;
    (1..=MESSAGE_BYTES_MAX).contains(&length).then_some(line)
}

impl Outgoing {
    async fn send(self, message: ClientJsonRpcMessage) -> Result<(), HttpError> {
        let json = serde_json::to_string(&message)?;
        match self {
            Self::Stdin(stdin) => {
                let mut stdin = stdin.lock().await;
                let stdin = stdin.as_mut().ok_or(HttpError::TransportChannelClosed)?;
                Ok(stdin.write_all(format!("{json}\n").as_bytes()).await?)
            }
            Self::Post(client, url, headers) => {
                let response = client.post(url).headers(headers).header(CONTENT_TYPE, JSON).body(json).send().await?;
                if response.status().is_success() { Ok(()) } else { Err(failure_of_status(response.status())) }
            }
        }
    }
}

impl Transport<RoleClient> for Channel {
    /// All three transports report their errors in one type, so that `outcome` can judge them alike.
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        self.inbox.expect_answer_to(&message);
        self.outgoing.clone().send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.incoming.close();
        if let Outgoing::Stdin(stdin) = &self.outgoing {
            stdin.lock().await.take();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indented_json_is_one_message() {
        let mut stream = "{\n  \"a\": {\n  }\n}\n{\nlog\n{\"b\":1}\n".as_bytes();
        assert_eq!(next_message(&mut stream).unwrap(), b"{\n  \"a\": {\n  }\n}\n");
        assert_eq!(next_message(&mut stream).unwrap(), b"{\"b\":1}\n");
    }
}
