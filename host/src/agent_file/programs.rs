//! Finds the files that a command runs, and whether a sandboxed tool could change them.

use std::path::{Path, PathBuf};

use crate::{
    Error, Result,
    real_path::folder_controlling,
    sandbox::{expect_out_of_reach, programs_on_path},
};

/// Programs whose first argument, after any plain flags, is a script. A version may follow the name.
const INTERPRETERS: [&str; 11] = ["sh", "bash", "dash", "zsh", "python", "node", "deno", "bun", "ruby", "perl", "php"];
/// After one of these flags comes code or the name of a module, and no script.
const INLINE_CODE_FLAGS: [&str; 4] = ["-c", "-e", "-m", "-p"];

/// The index of the word that names a command's script, if it has one.
pub(super) fn script_index(words: &[String]) -> Option<usize> {
    let program = Path::new(words.first()?).file_name()?.to_str()?;
    let name = program.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    let index = (1..words.len()).find(|index| !words[*index].starts_with('-'))?;
    let has_inline_code = words[1..index].iter().any(|flag| INLINE_CODE_FLAGS.contains(&flag.as_str()));
    (INTERPRETERS.contains(&name) && !has_inline_code).then_some(index)
}

#[derive(Default)]
pub(super) struct Programs {
    /// Those that no tool can change.
    pub(super) fixed: Vec<PathBuf>,
    /// Those that belong to the project, such as its tests or its virtual environment.
    pub(super) changeable: Vec<PathBuf>,
}

/// The files that a command runs when it starts in `folder`. One that the agent file names must not be `writable`.
pub(super) fn programs_of(
    words: &[String],
    folder: &Path,
    writable: &[PathBuf],
    workspace: Option<PathBuf>,
) -> Result<Programs> {
    let mut programs = Programs::default();
    let Some(program) = words.first() else { return Ok(programs) };
    let remedy = "move it out of that folder, such as beside the agent file";
    let is_changeable = |file: &Path| folder_controlling(file, writable).is_some();
    if program.contains('/') {
        let file = folder.join(program);
        if is_changeable(&file) {
            file.metadata().map_err(|cause| Error::io("find", program.as_ref(), cause))?;
        }
        expect_out_of_reach("a command", &file, writable, remedy)?;
        programs.fixed.push(file);
    } else if let Some(file) = programs_on_path(program).find(|file| file.is_file() || is_changeable(file)) {
        let list = if is_changeable(&file) { &mut programs.changeable } else { &mut programs.fixed };
        list.push(file);
    }
    if let Some(word) = script_index(words).map(|index| Path::new(&words[index])) {
        let script = folder.join(word);
        if word.is_relative() && Some(folder) == workspace.as_deref() && is_changeable(&script) {
            programs.changeable.push(script);
        } else if script.is_file() {
            expect_out_of_reach("a command's script", &script, writable, remedy)?;
            programs.fixed.push(script);
        }
    }
    Ok(programs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interpreter_has_a_script() {
        for (line, expected) in
            [("/v/bin/python3.12 -u a.py b", Some(2)), ("sh -c a", None), ("python3 -m a", None), ("cat a", None)]
        {
            assert_eq!(script_index(&shlex::split(line).unwrap()), expected, "{line}");
        }
    }
}
