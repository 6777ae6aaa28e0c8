//! The flags of `reseal serve`.

use std::path::PathBuf;

use clap::value_parser;
use reqwest::Url;

use crate::net;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Settings {
    /// HOST:PORT, or a port of loopback. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8788")]
    pub(super) listen: String,
    /// Agent files whose runs it drives. Without any, it only shows runs and takes decisions
    #[arg(long = "agent", value_name = "FILE", num_args = 1..)]
    pub(super) agents: Vec<PathBuf>,
    /// Named tokens with their rights, as `reseal token` writes them
    #[arg(long, value_name = "FILE")]
    pub(super) tokens: Option<PathBuf>,
    /// A URL under which people reach it, as through a proxy. Requests for other names are refused. It may repeat
    #[arg(long = "public-url", value_name = "URL", value_parser = net::parse_url)]
    pub(super) public_urls: Vec<Url>,
    /// A URL to post to when a run starts to wait for a person
    #[arg(long, value_name = "URL", env = "RESEAL_WEBHOOK_URL", hide_env_values = true)]
    pub(super) webhook: Option<String>,
    /// How many runs it drives at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub(super) runs: u32,
    /// How many more may wait for their turn, before new messages are refused
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub(super) queue: u32,
    /// How many connections may be open
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    pub(super) connections: u32,
    /// The largest request body, in bytes
    #[arg(long, value_name = "N", default_value_t = 16 << 20)]
    pub(super) body_bytes: u32,
}
