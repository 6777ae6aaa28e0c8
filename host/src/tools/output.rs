//! What a program printed, and how that is reported.

use std::collections::VecDeque;

/// Stderr always gets this much of a report, even if that makes the report too large.
const STDERR_BYTES_MIN: usize = 64 << 10;
/// The most of stderr that is held in memory, however high `result_bytes` is.
const STDERR_BYTES_MAX: usize = 64 << 20;
/// Room for the heading of a report and for its notes.
const NOTE_BYTES_MAX: usize = 512;

/// The two streams of a program.
pub(super) struct Output {
    /// As much of stdout as fits the cap.
    pub(super) stdout: Vec<u8>,
    /// The size of stdout, with the part that was not kept.
    pub(super) stdout_bytes: u64,
    /// A program says what went wrong at the start of stderr, or at its end. Only its middle is ever dropped.
    stderr_start: Vec<u8>,
    stderr_end: VecDeque<u8>,
    stderr_bytes: u64,
    bytes_max: u64,
}

impl Output {
    /// For a report of at most `bytes_max`.
    pub(super) fn new(bytes_max: u64) -> Self {
        Self {
            stdout: Vec::new(),
            stdout_bytes: 0,
            stderr_start: Vec::new(),
            stderr_end: VecDeque::new(),
            stderr_bytes: 0,
            bytes_max,
        }
    }

    pub(super) fn add_stdout(&mut self, bytes: &[u8]) {
        self.stdout_bytes += bytes.len() as u64;
        if self.stdout_bytes <= self.bytes_max {
            self.stdout.extend(bytes);
        }
    }

    pub(super) fn add_stderr(&mut self, bytes: &[u8]) {
        self.stderr_bytes += bytes.len() as u64;
        let half = self.stderr_room(0) / 2;
        let (start, rest) = bytes.split_at(bytes.len().min(half.saturating_sub(self.stderr_start.len())));
        self.stderr_start.extend(start);
        self.stderr_end.extend(rest);
        self.stderr_end.drain(..self.stderr_end.len().saturating_sub(half));
    }

    /// How much of stderr fits in a report beside this much stdout.
    fn stderr_room(&self, stdout_bytes: usize) -> usize {
        let left = usize::try_from(self.bytes_max).unwrap_or(usize::MAX).saturating_sub(stdout_bytes + NOTE_BYTES_MAX);
        left.clamp(STDERR_BYTES_MIN, STDERR_BYTES_MAX)
    }

    fn stderr(&self) -> Vec<u8> {
        let kept: Vec<u8> = self.stderr_start.iter().chain(&self.stderr_end).copied().collect();
        let room = self.stderr_room(self.stdout.len());
        if kept.len() as u64 == self.stderr_bytes && kept.len() <= room {
            return kept;
        }
        let half = room / 2;
        let dropped = self.stderr_bytes - 2 * half as u64;
        let marker = format!("\n[… {dropped} bytes of stderr are dropped here, to fit result_bytes …]\n");
        [&kept[..half], marker.as_bytes(), &kept[kept.len() - half..]].concat()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stdout_bytes == 0 && self.stderr_bytes == 0
    }

    /// A heading, then stdout, then stderr, each from a new line.
    pub(super) fn report(&self, heading: &str) -> Vec<u8> {
        let mut report = heading.as_bytes().to_vec();
        add_on_new_line(&mut report, &self.stdout);
        let dropped = self.stdout_bytes - self.stdout.len() as u64;
        if dropped > 0 {
            add_on_new_line(
                &mut report,
                format!("[… {dropped} more bytes of stdout are dropped, to fit result_bytes …]").as_bytes(),
            );
        }
        add_on_new_line(&mut report, &self.stderr());
        report
    }
}

pub(super) fn add_on_new_line(report: &mut Vec<u8>, text: &[u8]) {
    if !text.is_empty() && !report.is_empty() && !report.ends_with(b"\n") {
        report.push(b'\n');
    }
    report.extend(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of(stderr_bytes: usize, bytes_max: u64) -> String {
        let mut output = Output::new(bytes_max);
        output.add_stdout(b"out");
        for piece in format!("first{}last", ".".repeat(stderr_bytes - 9)).as_bytes().chunks(1000) {
            output.add_stderr(piece);
        }
        String::from_utf8(output.report("exit status 1")).unwrap()
    }

    #[test]
    fn stderr_is_kept_whole_while_it_fits() {
        assert_eq!(report_of(200_000, 300_000).len(), "exit status 1\nout\n".len() + 200_000);
    }

    #[test]
    fn stderr_that_does_not_fit_loses_its_middle_and_says_so() {
        let report = report_of(400_000, 300_000);
        assert!(report.starts_with("exit status 1\nout\nfirst") && report.ends_with("last"));
        assert!(report.len() <= 300_000 && report.contains("100516 bytes of stderr are dropped"));
    }
}
