//! The options with which a command takes an input.

use std::{
    io,
    path::{Path, PathBuf},
};

use reseal_kernel::{ATTACHMENTS_MAX, Limit};

use crate::{Attachment, Error, ErrorKind, Input, Result, console::output, text_file};

#[derive(clap::Args)]
pub(crate) struct Message {
    /// The input
    #[arg(allow_hyphen_values = true, required_unless_present_any = ["message_file", "attach"])]
    message: Option<String>,
    /// Read the input from this file, or from stdin for `-`
    #[arg(long, value_name = "FILE", conflicts_with = "message")]
    message_file: Option<PathBuf>,
    /// Attach an image or a PDF. This may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

impl Message {
    pub(crate) fn read(self) -> Result<Input> {
        if self.attach.len() > ATTACHMENTS_MAX {
            let reason = format!(
                "an input can have at most {ATTACHMENTS_MAX} attachments, and this one has {}",
                self.attach.len()
            );
            return Err(Error::new(ErrorKind::Usage, reason).with_hint("attach fewer"));
        }
        let attachments = self.attach.iter().map(|path| Attachment::read(path)).collect::<Result<_>>()?;
        // `--attach *.png` leaves the second file where the message belongs.
        if let Some(message) = self.message.as_ref().filter(|_| !self.attach.is_empty())
            && Path::new(message).is_file()
        {
            output::hint(format!("warning: {message:?} is sent as the message. Put --attach before each file."));
        }
        let text = match &self.message_file {
            Some(path) => read_message_file(path)?,
            None => self.message.unwrap_or_default(),
        };
        Ok(Input::new(text, attachments))
    }
}

fn read_message_file(path: &Path) -> Result<String> {
    let bytes_max = Limit::InputBytes.ceiling();
    let (text, shown) = if path == Path::new("-") {
        (text_file::read_from(io::stdin(), "stdin".as_ref(), bytes_max)?, Path::new("stdin"))
    } else {
        (text_file::read(path, bytes_max)?, path)
    };
    if text.trim().is_empty() {
        return Err(
            Error::new(ErrorKind::Usage, format!("{} is empty", shown.display())).with_hint("put the message in it")
        );
    }
    Ok(text)
}
