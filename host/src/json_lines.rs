//! Finds the JSON values in a file. Each starts on a line of its own, and may span lines.

use reseal_kernel::json::Span;

use crate::text_file::Decoded;

/// The values of a file, each with the line on which it starts. An error completes "the line …".
///
/// After a value that cannot be read, reading continues at the next line that starts a value.
pub(crate) fn values(file: &Decoded) -> Vec<(usize, Result<&str, String>)> {
    let text = file.text.as_str();
    let mut values = Vec::new();
    let mut read_to = 0;
    // A broken value that spans lines is one error, and not one for each of its lines.
    let mut is_inside_broken_value = false;
    for (number, line) in file.numbered_lines() {
        let start = offset_in(text, line);
        let is_read = start + line.len() <= read_to;
        if is_read {
            continue;
        }
        let is_indented = text[..start].ends_with([' ', '\t']);
        if is_inside_broken_value && (is_indented || line.starts_with([']', '}'])) {
            // A closing bracket in the first column ends the value, so whatever follows it is read.
            is_inside_broken_value = is_indented || line.ends_with(['[', '{']);
            continue;
        }
        let rest = &text[start.max(read_to)..];
        let value = match Span::leading(rest) {
            Ok(span) => {
                read_to = offset_in(text, span.text()) + span.text().len();
                check_value(file, span.text(), &text[read_to..])
            }
            Err(fault) => Err(file.fault_in(line).map_or_else(|| format!("is {fault}"), String::from)),
        };
        if value.is_err() {
            read_to = read_to.max(start + line.len());
        }
        is_inside_broken_value = value.is_err() && only_opens_a_value(line);
        values.push((number, value));
    }
    values
}

fn offset_in(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize
}

fn check_value<'a>(file: &Decoded, value: &'a str, after: &str) -> Result<&'a str, String> {
    let rest_of_line = after.split(['\r', '\n']).next().unwrap_or_default();
    if let Some(fault) = file.fault_in(value) {
        Err(fault.into())
    } else if !rest_of_line.trim_ascii().is_empty() {
        Err("has more after its JSON value; put one value on a line".into())
    } else {
        Ok(value)
    }
}

/// Whether this is how a pretty printer starts a value, as with `{` or `[{`.
fn only_opens_a_value(line: &str) -> bool {
    line.chars().all(|character| matches!(character, '{' | '['))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value's line, and the value or `!`.
    fn read(bytes: &[u8]) -> Vec<String> {
        let file = Decoded::new(bytes);
        values(&file).into_iter().map(|(line, value)| format!("{line}:{}", value.unwrap_or("!"))).collect()
    }

    #[test]
    fn a_value_may_span_lines() {
        assert_eq!(read(b"{}\r\n\r\n[\r\n  1\r\n]\r\n\xef\xbb\xbf2"), ["1:{}", "3:[\r\n  1\r\n]", "6:2"]);
    }

    #[test]
    fn a_bad_line_is_one_error_and_the_next_is_read() {
        assert_eq!(read(b"{\"a\": \"cut\n1\n{} {}\n\"caf\xe9\"\n2"), ["1:!", "2:1", "3:!", "4:!", "5:2"]);
    }

    #[test]
    fn a_broken_value_that_spans_lines_is_one_error() {
        assert_eq!(read(b"{\n  \"a\": oops,\n  \"b\": 1\n}\n3"), ["1:!", "5:3"]);
        assert_eq!(read(b"{\n  \"a\": oops\n}\n  3"), ["1:!", "4:3"]);
    }
}
