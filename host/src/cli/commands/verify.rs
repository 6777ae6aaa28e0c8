use std::{io::IsTerminal, path::PathBuf};

use reseal_kernel::Cid;

use crate::{
    Authorities, Result, Signers, Trust, Verdict,
    cli::app::App,
    console::{Exit, output},
};

/// About three lines of a terminal. `--json` has them all.
const LISTED_MAX: usize = 20;

/// Check offline that a run is intact and replays, and who signed it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal verify monday.car --signers allowed_signers")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// The head that you expect, as you learnt it from elsewhere
    #[arg(long, value_name = "CID", value_parser = whole_root)]
    root: Option<Cid>,
    /// An allowed-signers file, as git uses
    #[arg(long, value_name = "FILE")]
    signers: Option<PathBuf>,
    /// An allowed-signers file of those who may approve calls
    #[arg(long, value_name = "FILE")]
    approvers: Option<PathBuf>,
    /// The certificates to trust for timestamps, as PEM. Keys are then judged at the timestamp's time
    #[arg(long, value_name = "FILE")]
    timestamp_ca: Option<PathBuf>,
    /// Accept a bundle's claim that blocks were erased
    #[arg(long)]
    allow_erased: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let signers = self.signers.as_deref().map(Signers::read).transpose()?;
        let approvers = self.approvers.as_deref().map(Signers::read).transpose()?;
        let timestamp_authorities = self.timestamp_ca.as_deref().map(Authorities::read).transpose()?;
        let trust =
            Trust { root: self.root, signers, allow_erased: self.allow_erased, approvers, timestamp_authorities };
        let verdict = match app.service.find(&self.reference) {
            Err(error) if error.is_bad_record() => Verdict::unreadable(&error, &trust),
            found => {
                let snapshot = found?;
                if snapshot.bundle().is_none() {
                    app.service.warn_of_pending_erasure()?;
                }
                snapshot.verify(&trust, &mut output::progress("steps replayed"))?
            }
        };
        app.print(&verdict, in_words(&verdict))?;
        // The verdict ends with the first problem, so a terminal does not need that one twice.
        let is_first_shown = !app.json && std::io::stdout().is_terminal();
        for problem in verdict.problems.iter().skip(usize::from(is_first_shown)) {
            output::hint(format!("error: {problem}"));
        }
        if !verdict.intact {
            output::hint("This copy cannot be trusted; restore it from a backup, or get a fresh one from its source.");
        }
        Ok(if verdict.ok { Exit::Done } else { Exit::BadRecord })
    }
}

fn whole_root(text: &str) -> Result<Cid, &'static str> {
    text.trim().parse().map_err(|_| "give the whole root, all 59 characters, as `reseal status` prints it")
}

fn listed(items: &[impl ToString]) -> String {
    let shown: Vec<String> = items.iter().take(LISTED_MAX).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn approvals_in_words(verdict: &Verdict) -> String {
    let each =
        verdict.approvals.iter().map(|approval| format!("{} by {}", approval.call, approval.signers.join(" or ")));
    if verdict.approvals.is_empty() { "no call passed a gate".into() } else { listed(&each.collect::<Vec<_>>()) }
}

fn in_words(verdict: &Verdict) -> String {
    let say = |name: &str, holds: Option<bool>, yes: &str, flag: &str| match holds {
        Some(true) => format!("{name:9} yes: {yes}"),
        Some(false) => format!("{name:9} NO"),
        None => format!("{name:9} not asked ({flag})"),
    };
    let mut lines =
        Vec::from_iter(verdict.root.zip(verdict.steps).map(|(root, step)| format!("root      {root} (step {step})")));
    let replayed = if verdict.unchecked.is_empty() {
        "every step follows from its event"
    } else {
        "every step that can be run again follows"
    };
    lines.extend([
        say("intact", Some(verdict.intact), "every block matches its CID and size", ""),
        say("replayed", Some(verdict.replayed), replayed, ""),
        say("expected", verdict.expected, "the head is the root that you gave", "--root"),
        say("signed", verdict.signed, &format!("by {}", listed(&verdict.signers)), "--signers"),
    ]);
    if verdict.approved.is_some() || verdict.journal.is_some() {
        lines.push(say("approved", verdict.approved, &approvals_in_words(verdict), "--approvers"));
    }
    if verdict.timestamped.is_some() {
        let existed = format!("it existed by {}", verdict.timestamp.as_deref().unwrap_or_default());
        lines.push(say("timestamped", verdict.timestamped, &existed, ""));
    }
    lines.extend(verdict.journal.map(|journal| format!("journal   {journal}")));
    lines.extend(verdict.mode.map(|mode| format!("mode      {mode}")));
    let remarks = [
        (
            verdict.first > 0,
            format!("partial   the chain is held from step {}, whose state is taken as given", verdict.first),
        ),
        (!verdict.amendments.is_empty(), format!("amended   at steps {}", listed(&verdict.amendments))),
        (verdict.children > 0, format!("children  {}, each verified with its whole chain", verdict.children)),
        (verdict.observed > 0, format!("observed  {} steps, to which no rule was applied", verdict.observed)),
        (!verdict.erased.is_empty(), format!("erased    {}", listed(&verdict.erased))),
        (
            !verdict.unchecked.is_empty(),
            format!("unchecked steps {} could only be hash-checked", listed(&verdict.unchecked)),
        ),
        (
            verdict.ok && verdict.journal.is_some(),
            "The journal's times and names are its host's own claims. Only a timestamp proves a time.".into(),
        ),
        (
            verdict.ok && verdict.expected.or(verdict.signed).is_none(),
            "Invented events and a cut tail are caught only by --root or --signers.".into(),
        ),
    ];
    lines.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark));
    lines.push(verdict.problems.first().map_or("ok".into(), |problem| format!("FAILED: {problem}")));
    lines.join("\n")
}
