//! `grep`, which is built on ripgrep's crates.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, sinks};

use super::{AllowedFolder, Files, encoding_watch::EncodingWatch, open_plain_file, refusal, sorted_entries};

/// This keeps a broad pattern from flooding the model's context.
const MATCHES_MAX: usize = 1000;
/// A matching line is cut to this length, since a minified file can be a single line.
const MATCH_CHARACTERS_MAX: usize = 500;
/// A line that is cut shows this much before its match.
const LEADING_CHARACTERS: usize = 100;
/// A file is read a piece at a time, but each line must fit in memory.
const LINE_BYTES_MAX: usize = 512 << 20;
/// A note names this many paths, and counts the rest.
const NAMED_PATHS_MAX: usize = 10;

/// A file or a folder that is yet to be searched.
struct Pending {
    /// The path as the model would write it.
    shown: PathBuf,
    relative: PathBuf,
    is_folder: bool,
}

impl Files<'_> {
    /// Searches depth first, in the order of names.
    pub(in crate::tools) fn grep(&self, path: &str, pattern: &str) -> io::Result<String> {
        let mut search = Search::new(pattern)?;
        let (folder, relative) = self.resolve_with_folder(path)?;
        let is_folder = folder.handle.metadata(&relative)?.is_dir();
        let mut stack = vec![Pending { shown: path.into(), relative, is_folder }];
        while let Some(next) = stack.pop()
            && !search.has_too_many()
        {
            let outcome = if next.is_folder {
                // The entries are pushed in reverse, so that they are popped in order.
                self.entries_to_search(folder, &next, &mut search.hidden)
                    .map(|entries| stack.extend(entries.into_iter().rev()))
            } else {
                open_plain_file(&folder.handle, &next.relative)
                    .and_then(|file| search.search_file(file, &shown(&next.shown)))
            };
            if let Err(cause) = outcome {
                search.skipped.push(format!("{} ({cause})", shown(&next.shown)));
            }
        }
        Ok(search.into_report())
    }

    /// The entries of a folder, without those of a store. The hidden ones are added to `hidden` instead.
    fn entries_to_search(
        &self,
        folder: &AllowedFolder,
        parent: &Pending,
        hidden: &mut Vec<String>,
    ) -> io::Result<Vec<Pending>> {
        let mut entries = Vec::new();
        for entry in sorted_entries(&folder.handle, &parent.relative)? {
            let relative = parent.relative.join(&entry.name);
            if self.off_limits.covers(&folder.real, &relative) {
                continue;
            }
            let pending = Pending { shown: parent.shown.join(&entry.name), relative, is_folder: entry.is_folder };
            if entry.name.to_string_lossy().starts_with('.') {
                hidden.push(shown(&pending.shown));
            } else {
                entries.push(pending);
            }
        }
        Ok(entries)
    }
}

fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

/// A search, and what it has found and passed over so far.
struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    has_ascii_pattern: bool,
    /// Whether the pattern has `.` or a class, which match no byte that is not UTF-8.
    has_wildcard: bool,
    lines: Vec<String>,
    /// What could not be searched, each with its reason.
    skipped: Vec<String>,
    hidden: Vec<String>,
    /// The files whose encoding may have hidden a match.
    misread: Vec<String>,
}

impl Search {
    fn new(pattern: &str) -> io::Result<Self> {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
        let matcher =
            matcher.or_else(|cause| refusal(format!("the pattern is no regular expression for one line: {cause}")))?;
        let searcher =
            SearcherBuilder::new().line_terminator(LineTerminator::crlf()).heap_limit(Some(LINE_BYTES_MAX)).build();
        let has_ascii_pattern = pattern.is_ascii();
        Ok(Self {
            matcher,
            searcher,
            has_ascii_pattern,
            has_wildcard: pattern.contains(['.', '[', '\\']),
            lines: Vec::new(),
            skipped: Vec::new(),
            hidden: Vec::new(),
            misread: Vec::new(),
        })
    }

    fn has_too_many(&self) -> bool {
        self.lines.len() > MATCHES_MAX
    }

    fn search_file(&mut self, file: impl Read, name: &str) -> io::Result<()> {
        let mut file = EncodingWatch::new(file);
        let (matcher, lines) = (&self.matcher, &mut self.lines);
        let mut has_binary_match = false;
        let sink = sinks::Bytes(|number, line| {
            if !line.contains(&0) {
                lines.push(format!("{name}:{number}:{}", shown_line(line, matcher)));
            } else if !has_binary_match {
                has_binary_match = true;
                lines.push(format!("{name}:{number}:[This line has binary data. No such line of this file is shown.]"));
            }
            Ok(lines.len() <= MATCHES_MAX)
        });
        self.searcher.search_reader(matcher, &mut file, sink)?;
        let depends_on_encoding = !self.has_ascii_pattern || (self.has_wildcard && !file.has_nul);
        if file.has_wide_characters || (file.is_unknown && depends_on_encoding) {
            self.misread.push(name.into());
        }
        Ok(())
    }

    fn into_report(mut self) -> String {
        if self.has_too_many() {
            self.lines[MATCHES_MAX] = format!("[Only the first {MATCHES_MAX} matches are shown. Narrow the search.]");
        }
        if self.lines.is_empty() {
            self.lines.push("No line matches.".into());
            // The tool's description says that these are skipped, so a search that found something does not repeat it.
            self.lines.extend(note("These are hidden, and are searched only if you give their path", &self.hidden));
        }
        self.lines.extend(note("These could not be searched", &self.skipped));
        self.lines.extend(note("These are not UTF-8, so a match may have been missed in them", &self.misread));
        self.lines.join("\n")
    }
}

fn note(heading: &str, paths: &[String]) -> Option<String> {
    let (named, rest) = paths.split_at(paths.len().min(NAMED_PATHS_MAX));
    let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
    (!named.is_empty()).then(|| format!("[{heading}: {}{more}.]", named.join(", ")))
}

/// A line without its ending. A long one is cut down to the part around its first match.
fn shown_line(line: &[u8], matcher: &RegexMatcher) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let text = String::from_utf8_lossy(line);
    let warning = if text.as_bytes() == line { "" } else { " [Bytes that are not UTF-8 show as \u{fffd}.]" };
    let length = text.chars().count();
    if length <= MATCH_CHARACTERS_MAX {
        return format!("{text}{warning}");
    }
    let match_offset = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let first = String::from_utf8_lossy(&line[..match_offset]).chars().count().saturating_sub(LEADING_CHARACTERS);
    let part: String = text.chars().skip(first).take(MATCH_CHARACTERS_MAX).collect();
    let last = first + part.chars().count();
    format!("{part} [The line is cut to characters {} to {last} of {length}.]{warning}", first + 1)
}
