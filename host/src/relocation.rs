//! Makes a recorded reply name the folders that the program has now.
//!
//! Models write absolute paths into their calls. Replayed as they are, those would lead into the folder of the recording.

use reseal_wire::json::{Quoted, Raw};

/// Folders that have moved, each with its old and its new path as they stand inside JSON strings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Relocation(Vec<(String, String)>);

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

impl Relocation {
    pub(crate) fn new<'a>(moves: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let escaped = |path: &str| {
            let quoted = Quoted(path).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let moves = moves.into_iter().filter(|(old, _)| old.len() > "/".len());
        let mut moves: Vec<_> = moves.map(|(old, new)| (escaped(old), escaped(new))).collect();
        // One folder may be inside another.
        moves.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        Self(moves)
    }

    /// Puts one mark in place of both paths of each folder, so that a request can be compared with a recorded one.
    pub(crate) fn to_marks(moves: &[(&str, &str)]) -> Self {
        if moves.iter().all(|(old, new)| old == new) {
            return Self::default();
        }
        // Two folders that are one on either side cannot be told apart.
        let mark_of = |(old, new): &(&str, &str)| {
            let first_alike = moves.iter().position(|other| other.0 == *old || other.1 == *new);
            format!("[folder {}]", first_alike.unwrap_or_default())
        };
        let marks: Vec<String> = moves.iter().map(mark_of).collect();
        Self::new(moves.iter().zip(&marks).flat_map(|((old, new), mark)| [(*old, &**mark), (*new, &**mark)]))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(|(old, new)| old == new)
    }

    /// Leaves the reply's thinking as it is, since a provider refuses thinking that differs from its signature.
    pub(crate) fn applied_to_reply(&self, reply: &str) -> String {
        let is_thinking = |part: &Raw<'_>| {
            ["thinking", "reasoning"].contains(&part.get("type").text().as_str()) || part.get("thought").is_true()
        };
        let parts = Raw::parse(reply).first_of(&["content", "parts", "output"]).items();
        let mut moved = String::new();
        let mut rest = reply;
        for thinking in parts.filter(is_thinking).filter_map(Raw::json) {
            let (before, from_thinking) = rest.split_at(thinking.as_ptr() as usize - rest.as_ptr() as usize);
            moved += &self.applied_to(before.into());
            moved += thinking;
            rest = &from_thinking[thinking.len()..];
        }
        moved + &self.applied_to(rest.into())
    }

    pub(crate) fn applied_to(&self, json: String) -> String {
        if self.is_empty() {
            return json;
        }
        let mut moved = String::new();
        let mut rest = json.as_str();
        while let Some(slash) = rest.find('/') {
            let (before, path) = rest.split_at(slash);
            moved.push_str(before);
            // An escape such as `\n` ends in a letter too.
            let starts_path = !moved.ends_with(|last| is_in_name(last) || last == '.')
                || moved.ends_with("\\n")
                || moved.ends_with("\\t");
            // A full stop may end a sentence, or start an extension.
            let continues_name = |after: &str| after.strip_prefix('.').unwrap_or(after).starts_with(is_in_name);
            let is_whole = |old: &str| path.strip_prefix(old).is_some_and(|after| !continues_name(after));
            let (old, new) = self
                .0
                .iter()
                .map(|(old, new)| (old.as_str(), new.as_str()))
                .find(|(old, _)| starts_path && is_whole(old))
                .unwrap_or(("/", "/"));
            moved.push_str(new);
            rest = &path[old.len()..];
        }
        moved + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_and_a_sibling_of_the_folder_stay() {
        let reply = r#"{"content":[{"text":"/old"},{"type":"thinking","thinking":"/old"},{"text":"/old.bak /old."}]}"#;
        let moved = r#"{"content":[{"text":"/new"},{"type":"thinking","thinking":"/old"},{"text":"/old.bak /new."}]}"#;
        assert_eq!(Relocation::new([("/old", "/new")]).applied_to_reply(reply), moved);
    }

    #[test]
    fn a_path_that_ends_in_a_quotation_mark_stays_inside_its_string() {
        let moved = Relocation::new([("/old", r#"/"new""#)]).applied_to(r#""/old/a""#.into());
        assert_eq!(moved, r#""/\"new\"/a""#);
    }

    #[test]
    fn each_folder_has_a_mark_of_its_own() {
        let marks = Relocation::to_marks(&[("/shop", "/copy"), ("/tmp", "/tmp")]);
        assert_eq!(marks.applied_to("/shop/a /copy/a /tmp/a".into()), "[folder 0]/a [folder 0]/a [folder 1]/a");
    }

    #[test]
    fn only_whole_paths_move_and_the_innermost_folder_decides() {
        let relocation = Relocation::new([("/home/ann", "/home/bo"), ("/home/ann/shop", "/tmp/copy")]);
        let moved = relocation.applied_to(r#""cd /home/ann/shop/a\n/home/ann /home/anna /mnt/home/ann""#.into());
        assert_eq!(moved, r#""cd /tmp/copy/a\n/home/bo /home/anna /mnt/home/ann""#);
    }
}
