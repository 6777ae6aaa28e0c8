//! Ends the tools' processes when the command is told to stop, unless the command has its own way to stop.

use std::sync::{Mutex, PoisonError};

use signal_hook::{consts::signal, iterator::Signals};

use crate::tools::end_commands_and_exit;

/// Shells report a process that signal N ended as this plus N.
pub(super) const SIGNAL_EXIT_BASE: i32 = 128;

/// Takes a signal, and returns whether it handled it.
type Handler = Box<dyn FnMut(i32) -> bool + Send>;

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// Gives the signals to `handler` while `work` runs. One that it does not deal with ends the process, as usual.
pub(super) fn handled_by<T>(handler: impl FnMut(i32) -> bool + Send + 'static, work: impl FnOnce() -> T) -> T {
    let set = |handler: Option<Handler>| *HANDLER.lock().unwrap_or_else(PoisonError::into_inner) = handler;
    set(Some(Box::new(handler)));
    let outcome = work();
    set(None);
    outcome
}

fn is_handled(received: i32) -> bool {
    HANDLER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().is_some_and(|handler| handler(received))
}

/// Whether the process was started with SIGHUP ignored, as by `nohup`. Only Linux says so without unsafe code.
fn ignores_hang_up() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask_digits = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    let ignored_mask = u64::from_str_radix(mask_digits.trim(), 16).ok()?;
    let hang_up_bit = 1 << (signal::SIGHUP - 1);
    Some(ignored_mask & hang_up_bit != 0)
}

pub(super) fn watch() {
    // Left alone, a limit on file size would end the process without a word. Once caught, it makes the write fail.
    let mut caught = vec![signal::SIGINT, signal::SIGTERM, signal::SIGQUIT, signal::SIGXFSZ];
    if ignores_hang_up() == Some(false) {
        caught.push(signal::SIGHUP);
    }
    let Ok(mut signals) = Signals::new(caught) else { return };
    std::thread::spawn(move || {
        for received in signals.forever() {
            if received != signal::SIGXFSZ && !is_handled(received) {
                end_commands_and_exit(SIGNAL_EXIT_BASE + received);
            }
        }
    });
}
