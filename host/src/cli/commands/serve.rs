use crate::{
    Cancellation, Result,
    cli::{app::App, signals},
    console::{Exit, output},
    serve::{Listening, Settings},
};

/// Serve runs over HTTP, with a web console for approvals
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal serve --agent agent.toml\n\n\
    RESEAL_SERVE_TOKEN is one token with every right. With no token at all, the server makes one and prints a link.\n\
    RESEAL_WEBHOOK_SECRET, written as whsec_BASE64, signs the webhook's requests.")]
pub(crate) struct Arguments {
    #[command(flatten)]
    settings: Settings,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let stop = Cancellation::new();
        let server = Listening::bind(app.service.clone(), self.settings, stop.clone())?;
        // A supervisor may send its signal as soon as it has read the URL.
        let handler = move |_| {
            let is_first = !stop.is_cancelled();
            if is_first {
                output::hint("Stopping once the calls in flight have ended. A second signal stops at once.");
            }
            stop.cancel();
            is_first
        };
        signals::handled_by(handler, || {
            print_address(app, &server)?;
            server.serve()
        })?;
        Ok(Exit::Done)
    }
}

fn print_address(app: &App, server: &Listening) -> Result<()> {
    if app.json {
        return output::json(&serde_json::json!({"url": server.url, "link": server.link}));
    }
    output::line(&server.url)?;
    if let Some(link) = &server.link {
        output::line(link)?;
        output::hint("Open that link for the console. Its token has every right, until the server stops.");
    }
    Ok(())
}
