use std::{num::NonZeroU32, sync::mpsc, time::Duration};

use crate::{
    Cancellation, Error, ErrorKind, Result,
    cli::{app::App, matching_flags::MatchingFlags, signals},
    console::{Exit, output},
    proxy::{Proxy, ProxySettings},
};

/// Serve an API proxy that records any agent's model calls, or replays them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal proxy --upstream https://api.openai.com/v1\n  \
                        OPENAI_BASE_URL=http://127.0.0.1:8787/v1 python agent.py")]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub(crate) struct Arguments {
    /// HOST:PORT, or a port of loopback. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787")]
    listen: String,
    /// The base URL to forward to. /v1/X goes to URL/X, and any other path to the same path on its server
    #[arg(long, value_name = "URL", group = "source")]
    upstream: Option<String>,
    /// Serve recorded replies, and call no model
    #[arg(long, group = "source")]
    replay: bool,
    /// With --upstream, replay what is recorded, and forward and record only the rest
    #[arg(long, requires = "upstream", conflicts_with = "replay")]
    record_missing: bool,
    #[command(flatten)]
    matching: MatchingFlags,
    /// What clients must give as their API key, or in X-Reseal-Token. It is needed beyond loopback
    #[arg(long, env = "RESEAL_PROXY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The variable that holds the upstream's key [default: each client's own key is passed on]
    #[arg(long, value_name = "NAME", conflicts_with = "replay")]
    api_key_env: Option<String>,
    #[command(flatten)]
    limits: ProxyLimits,
}

#[derive(clap::Args)]
pub(super) struct ProxyLimits {
    /// The largest request body, in bytes
    #[arg(long, value_name = "N", default_value_t = ProxySettings::BODY_BYTES)]
    body_bytes: u64,
    /// How long to wait for the next part of the upstream's reply. Keep-alives do not count
    #[arg(long, value_name = "N", default_value = "600")]
    timeout_seconds: NonZeroU32,
}

impl ProxyLimits {
    /// Settings with the flags that `proxy` and `record` share.
    pub(super) fn settings(&self, listen: &str, matching: MatchingFlags) -> ProxySettings {
        ProxySettings {
            body_bytes: self.body_bytes,
            timeout: Duration::from_secs(self.timeout_seconds.get().into()),
            ignore_fields: matching.ignore_fields,
            ignore_texts: matching.ignore_texts,
            ..ProxySettings::new(listen)
        }
    }
}

fn read_api_key(variable: &str) -> Result<String> {
    std::env::var(variable).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
        Error::new(ErrorKind::Binding, "the variable that --api-key-env names is not set")
            .with_hint("put the key in it")
    })
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let settings = ProxySettings {
            upstream: self.upstream,
            token: self.token,
            api_key: self.api_key_env.as_deref().map(read_api_key).transpose()?,
            record_missing: self.record_missing,
            ..self.limits.settings(&self.listen, self.matching)
        };
        let proxy = Proxy::bind(app.service.host()?, &settings, |line| output::hint(line))?;
        app.print(&serde_json::json!({"url": proxy.url()}), proxy.url())?;
        output::hint(match (self.replay, proxy.recorded()) {
            (true, 0) => "This store has no recorded exchange, so every request will fail; check --store.".into(),
            (true, count) => {
                format!("Replaying {}. No model is called. Ctrl-C stops.", output::counted(count, "exchange"))
            }
            (false, count) if self.record_missing => {
                format!("Replaying {}, and recording any other. Ctrl-C stops.", output::counted(count, "exchange"))
            }
            (false, _) => "Recording. Give your agent the URL above as its base URL. Ctrl-C stops.".into(),
        });

        // The first signal lets the store close, which leaves it in one file. A second ends the process at once.
        let stop = Cancellation::new();
        let (sender, first_signal) = mpsc::channel();
        let stopper = stop.clone();
        let handler = move |signal| {
            let is_first = !stopper.is_cancelled() && sender.send(signal).is_ok();
            stopper.cancel();
            is_first
        };
        signals::handled_by(handler, || proxy.serve_until(&stop))?;
        if let Ok(signal) = first_signal.try_recv() {
            _ = app.passed_on_status.set((signals::SIGNAL_EXIT_BASE + signal) as u8);
        }
        Ok(Exit::Done)
    }
}
