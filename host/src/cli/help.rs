//! The text of `reseal --help`, which groups the commands by job. Clap can only put them in one list.

use super::commands::GROUPS;

pub(super) const AFTER_HELP: &str = "\
Run `reseal COMMAND --help` for a command's flags.

A REF is a run, a bundle file, or a root or a unique prefix of one. It may end in @STEP.

Exit status: 0 done, 1 error, 2 wrong usage, 3 waits for a person, 4 halted at a limit, 5 failed verification, or differs
from its recording.

Example:
  reseal init && reseal run agent.toml \"Hello\" --name first && reseal log first";

/// Gives the top-level command a help template that lists its subcommands under their headings.
pub(super) fn with_grouped_commands(definition: clap::Command) -> clap::Command {
    let heading_style = definition.get_styles().get_header();
    let name_style = definition.get_styles().get_literal();
    let width = definition.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or_default();

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        template += &format!("\n{heading_style}{heading}:{heading_style:#}\n");
        for name in *names {
            let summary = definition.find_subcommand(name).and_then(clap::Command::get_about);
            let summary = summary.expect("each command is named after its module, and has a summary");
            template += &format!("  {name_style}{name:width$}{name_style:#}  {summary}\n");
        }
    }
    template += &format!("\n{heading_style}Options:{heading_style:#}\n{{options}}{{after-help}}");
    definition.help_template(template)
}
