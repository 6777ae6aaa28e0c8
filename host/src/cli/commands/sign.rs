use std::path::PathBuf;

use crate::{
    Result, Signature, SigningKey, Trust,
    cli::app::App,
    console::{Exit, ask_for_passphrase, output},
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
    /// A signature from `echo ROOT | ssh-keygen -Y sign -n reseal -f KEY`, as for a key in an agent or a token.
    /// For an audit bundle, sign what `reseal timestamp BUNDLE --statement` prints
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    attach: Option<PathBuf>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.service.find(&self.reference)?;
        let root = snapshot.root();
        snapshot.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
        // A run in a store may be exported with its journal or without, and each kind of bundle has its own signature.
        let mut covered = vec![snapshot.heads()?];
        if snapshot.bundle().is_none() && covered[0].journal.is_some() {
            covered.insert(0, root.into());
        }
        let signatures = match self.key {
            Some(key) => {
                let key = SigningKey::read(&key, ask_for_passphrase)?;
                covered.iter().map(|heads| key.sign(*heads)).collect::<Result<_>>()?
            }
            None => vec![Signature::read_any(&covered, &self.attach.unwrap_or_default())?],
        };
        for signature in &signatures {
            match snapshot.bundle() {
                Some(bundle) => bundle.add_signature(signature)?,
                None => app.service.host()?.store().add_signature(signature.heads().key(), signature.armoured())?,
            }
        }
        let mut signed =
            serde_json::json!({"root": root, "namespace": "reseal", "signature": signatures[0].armoured()});
        if let Some(journal) = signatures[0].heads().journal {
            signed["journal"] = serde_json::json!(journal);
        }
        app.print(&signed, format!("Signed {root}"))?;
        Ok(Exit::Done)
    }
}
