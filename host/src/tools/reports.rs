//! Keeps what a write had printed when its outcome was lost, for the person who must resolve the call.
//!
//! Nothing is sealed for such a call, so the report lies beside its marker until the call is settled.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use super::Markers;

const EXTENSION: &str = "report";
const OWNER_ONLY_FILE_MODE: u32 = 0o600;
/// A status shows this much from each end of a report, which is about a screen.
const SHOWN_BYTES_PER_END: usize = 1500;

impl Markers {
    fn report_path(&self, key: &str) -> PathBuf {
        self.path(key).with_extension(EXTENSION)
    }

    /// Keeps a report if it has more than its one line of reason. Returns the text to show a person now.
    pub(crate) fn keep_report(&self, key: &str, report: &str) -> String {
        if !report.contains('\n') {
            return report.into();
        }
        let path = self.report_path(key);
        match self.write_privately(&path, report) {
            Ok(()) => excerpt(report, &path),
            Err(cause) => format!("{report}\n[This output cannot be kept, so note what you need of it: {cause}]"),
        }
    }

    fn write_privately(&self, path: &Path, text: &str) -> io::Result<()> {
        self.create_folder()?;
        _ = fs::remove_file(path);
        File::options().write(true).create_new(true).mode(OWNER_ONLY_FILE_MODE).open(path)?.write_all(text.as_bytes())
    }

    /// The start and the end of the report that was kept for the call with this key.
    pub(crate) fn report(&self, key: &str) -> Option<String> {
        let path = self.report_path(key);
        Some(excerpt(&fs::read_to_string(&path).ok()?, &path))
    }

    pub(crate) fn forget_report(&self, key: &str) {
        _ = fs::remove_file(self.report_path(key));
    }

    /// The files of all the reports.
    pub(crate) fn reports(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.folder()).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| Self::is_own_file(file) && file.extension().is_some_and(|it| it == EXTENSION)).collect()
    }
}

fn excerpt(report: &str, path: &Path) -> String {
    if report.len() <= 2 * SHOWN_BYTES_PER_END {
        return report.trim_end().into();
    }
    let start = &report[..report.floor_char_boundary(SHOWN_BYTES_PER_END)];
    let end = report[report.ceil_char_boundary(report.len() - SHOWN_BYTES_PER_END)..].trim_end();
    format!("{start}\n[… all {} bytes are in {} …]\n{end}", report.len(), path.display())
}
