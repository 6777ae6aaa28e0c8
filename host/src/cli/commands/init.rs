use std::{fs, io::Write, path::PathBuf};

use crate::{Error, ErrorKind, Result, cli::app::App, console::Exit};

const AGENT: &str = include_str!("../templates/agent.toml");
const REPLIES: &str = include_str!("../templates/replies.jsonl");

/// Write an example agent file that needs no API key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal init && reseal run agent.toml Hello")]
pub(crate) struct Arguments {
    /// The file to write, or a folder to write agent.toml in
    #[arg(default_value = "agent.toml")]
    path: PathBuf,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let agent =
            if self.path.extension().is_some_and(|it| it == "toml") { self.path } else { self.path.join("agent.toml") };
        let stem = agent.file_stem().unwrap_or_default().to_string_lossy();
        let script = if stem == "agent" { "replies.jsonl".into() } else { format!("{stem}.replies.jsonl") };
        let text = AGENT.replace("\"replies.jsonl\"", &serde_json::Value::from(script.as_str()).to_string());
        let files = [(agent.clone(), text.as_str()), (agent.with_file_name(script), REPLIES)];
        if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
            return Err(Error::new(ErrorKind::Exists, format!("{} exists, and nothing was written", taken.display()))
                .with_hint("name another file"));
        }
        for (path, text) in files {
            let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create_new(&path));
            made.and_then(|mut file| file.write_all(text.as_bytes()))
                .map_err(|cause| Error::io("write", &path, cause))?;
        }
        app.print(
            &serde_json::json!({"file": agent.to_string_lossy()}),
            format!("Wrote {0}. Try it with `reseal run {0} Hello`.", agent.display()),
        )?;
        Ok(Exit::Done)
    }
}
