use std::path::PathBuf;

use crate::{
    Error, ErrorKind, Result, Signature, Trust,
    cli::app::App,
    console::{Exit, output},
};

/// Sign a run's head, or a bundle in place, with an SSH key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal sign monday.car --key ~/.ssh/id_ed25519")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// An OpenSSH private key
    #[arg(long, value_name = "FILE", required_unless_present = "attach")]
    key: Option<PathBuf>,
    /// A signature from `echo ROOT | ssh-keygen -Y sign -n reseal -f KEY`, as for a key in an agent or a token
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    attach: Option<PathBuf>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.service.find(&self.reference)?;
        let root = snapshot.root();
        snapshot.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
        let no_terminal = |_| {
            Error::new(ErrorKind::Key, "the key has a passphrase, and there is no terminal to ask on")
                .with_hint("sign with ssh-keygen and pass --attach")
        };
        let signature = match self.key {
            Some(key) => {
                Signature::make(root, &key, || rpassword::prompt_password("Passphrase: ").map_err(no_terminal))?
            }
            None => Signature::read(root, &self.attach.unwrap_or_default())?,
        };
        let signed = serde_json::json!({"root": root, "namespace": "reseal", "signature": signature.armoured()});
        match snapshot.bundle() {
            Some(bundle) => bundle.add_signature(&signature)?,
            None => app.service.host()?.store().add_signature(root, signature.armoured())?,
        }
        if app.json {
            output::json(&signed)?
        } else {
            output::line(format!("Signed {root}"))?
        }
        Ok(Exit::Done)
    }
}
