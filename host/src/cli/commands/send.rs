use crate::{
    Command, Result,
    cli::{app::App, driving::Target, message::Message},
    console::Exit,
};

/// Send the next message to an idle or finished run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal send monday \"And the miller.\"")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    message: Message,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let input = Command::Input(self.message.read()?);
        self.target.apply_and_drive(app, self.target.open(app)?, input)
    }
}
