//! Gemini CLI writes a variable as `$NAME`, with no braces. In other programs' files that may be part of a password, or
//! be meant for a shell.

use super::super::written::WrittenServer;

/// Puts braces around each bare variable that is set, so that it is filled in with the others.
///
/// In the settings of Gemini CLI one may stand anywhere. Elsewhere it must be a whole word in `env` or `headers`.
pub(super) fn add_braces(server: &mut WrittenServer, is_from_gemini: bool, warnings: &mut Vec<String>) {
    for (name, value) in server.env.iter_mut().chain(&mut server.headers) {
        if !brace_variables(value, is_from_gemini) {
            // The value is not quoted, since it may be a password.
            warnings.push(format!("{name} seems to name a variable that is not set, so its $ is left as it is"));
        }
    }
    if is_from_gemini {
        for value in server.args.iter_mut().chain(&mut server.url).chain(&mut server.cwd) {
            if !brace_variables(value, true) {
                warnings.push("its address seems to name a variable that is not set, so a $ is left as it is".into());
            }
        }
    }
}

/// Returns false if the text has what looks like a variable, and that is not set.
fn brace_variables(text: &mut String, may_be_inside_word: bool) -> bool {
    let mut pieces = text.split('$');
    let mut braced = pieces.next().unwrap_or_default().to_owned();
    let mut are_all_set = true;
    for piece in pieces {
        let name_end = piece.find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let (name, after) = piece.split_at(name_end.unwrap_or(piece.len()));
        let is_whole_word =
            (braced.is_empty() || braced.ends_with(' ')) && (after.is_empty() || after.starts_with(' '));
        let may_be_variable = !name.is_empty() && (may_be_inside_word || is_whole_word);
        if may_be_variable && std::env::var_os(name).is_some() {
            braced.extend(["${", name, "}", after]);
            continue;
        }
        are_all_set &= !(may_be_variable && name.starts_with(|first: char| first.is_ascii_uppercase()));
        braced.extend(["$", piece]);
    }
    *text = braced;
    are_all_set
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_variable_that_is_set_gets_braces() {
        for (written, may_be_inside_word, expected, are_all_set) in [
            ("Bearer $PATH", false, "Bearer ${PATH}", true),
            ("db://u:$PATH@host ${A}", true, "db://u:${PATH}@host ${A}", true),
            ("pa$PATH", false, "pa$PATH", true),
            ("$ECRET1", false, "$ECRET1", false),
        ] {
            let mut text = written.to_owned();
            assert_eq!((brace_variables(&mut text, may_be_inside_word), text.as_str()), (are_all_set, expected));
        }
    }
}
