//! Matches `pattern` in linear time, and counts every step as work.
//!
//! `regex-syntax` parses a pattern, and this module compiles it for a Pike VM. The VM reads the text once and keeps a
//! set of *threads*, each of which is an instruction that a match could have reached. A regex library cannot be used
//! for this, because it does not count its steps, and the count can decide a verdict.
//!
//! For the same reason, the constants and the charges here are part of the rules version.

use alloc::{sync::Arc, vec, vec::Vec};

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::{Exhausted, Work, ecma};

/// The longest pattern that is checked. It bounds the cost of parsing, whose steps are not counted.
const SOURCE_BYTES_MAX: usize = 4096;
/// The deepest nesting in a pattern. It bounds the recursion of [`compile_hir`].
const NESTING_MAX: u32 = 64;
/// A match starts by filling a table with one slot for each instruction. This many slots cost one unit of work.
const SLOTS_PER_UNIT: usize = 16;
/// This many ranges of a character class cost one unit of the budget for compiling.
const RANGES_PER_UNIT: usize = 4;

/// Offsets are relative to their own instruction, so compiled code can be copied and concatenated unchanged.
#[derive(Clone, Debug)]
enum Instruction {
    /// Consumes one character that lies in these sorted, inclusive ranges.
    Take(Arc<[(char, char)]>),
    /// Continues only if this assertion, such as `^`, holds at the current position.
    Look(Look),
    /// Continues both at the next instruction and at this offset.
    Split(isize),
    /// Continues at this offset.
    Jump(isize),
}

/// A compiled pattern. It has matched when a thread runs past the last instruction.
#[derive(Debug)]
pub(super) struct Pattern {
    program: Vec<Instruction>,
}

impl Pattern {
    /// Returns `None` if the pattern needs backtracking, is malformed, or is too large for `budget`.
    pub(super) fn compile(source: &str, budget: &mut Work) -> Option<Self> {
        if source.len() > SOURCE_BYTES_MAX {
            return None;
        }
        budget.spend(source.len()).ok()?;
        let translated = ecma::translate(source)?;
        let hir = regex_syntax::ParserBuilder::new().nest_limit(NESTING_MAX).build().parse(&translated).ok()?;
        let program = compile_hir(&hir, budget)?;
        Some(Self { program })
    }

    /// Whether the pattern matches anywhere in `text`.
    pub(super) fn is_found_in(&self, text: &str, work: &mut Work) -> Result<bool, Exhausted> {
        work.spend(self.program.len() / SLOTS_PER_UNIT)?;
        // The last position at which each instruction ran. Running each once per position keeps the time linear.
        let mut visited_at = vec![usize::MAX; self.program.len()];
        let mut threads = Vec::new();
        let mut next_threads = Vec::new();
        // A position lies between the characters `before` and `after`. Either is `None` at an end of the text.
        let mut before = None;
        for (position, after) in text.chars().map(Some).chain([None]).enumerate() {
            // A match may start at any position.
            threads.push(0);
            while let Some(at) = threads.pop() {
                work.spend(1)?;
                let Some(instruction) = self.program.get(at) else { return Ok(true) };
                if visited_at[at] == position {
                    continue;
                }
                visited_at[at] = position;
                match instruction {
                    Instruction::Take(ranges) if after.is_some_and(|next| in_ranges(ranges, next)) => {
                        next_threads.push(at + 1);
                    }
                    Instruction::Look(look) if look_holds(*look, before, after) => threads.push(at + 1),
                    Instruction::Split(offset) => threads.extend([at + 1, at.wrapping_add_signed(*offset)]),
                    Instruction::Jump(offset) => threads.push(at.wrapping_add_signed(*offset)),
                    // The test failed, so this thread ends.
                    Instruction::Take(_) | Instruction::Look(_) => {}
                }
            }
            core::mem::swap(&mut threads, &mut next_threads);
            before = after;
        }
        Ok(false)
    }
}

fn in_ranges(ranges: &[(char, char)], character: char) -> bool {
    let index = ranges.partition_point(|&(_, last)| last < character);
    ranges.get(index).is_some_and(|&(first, _)| first <= character)
}

fn look_holds(look: Look, before: Option<char>, after: Option<char>) -> bool {
    let is_word = |side: Option<char>| side.is_some_and(|side| side.is_ascii_alphanumeric() || side == '_');
    match look {
        Look::Start => before.is_none(),
        Look::End => after.is_none(),
        Look::WordAscii => is_word(before) != is_word(after),
        // `WordAsciiNegate` is the only other assertion that `compile_hir` accepts.
        _ => is_word(before) == is_word(after),
    }
}

fn compile_hir(hir: &Hir, budget: &mut Work) -> Option<Vec<Instruction>> {
    match hir.kind() {
        HirKind::Empty => Some(Vec::new()),
        HirKind::Literal(literal) => {
            let text = str::from_utf8(&literal.0).ok()?;
            Some(text.chars().map(|character| Instruction::Take([(character, character)].into())).collect())
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            budget.spend(class.ranges().len() / RANGES_PER_UNIT).ok()?;
            let ranges = class.iter().map(|range| (range.start(), range.end())).collect();
            Some(vec![Instruction::Take(ranges)])
        }
        HirKind::Look(look @ (Look::Start | Look::End | Look::WordAscii | Look::WordAsciiNegate)) => {
            Some(vec![Instruction::Look(*look)])
        }
        HirKind::Look(_) => None,
        HirKind::Capture(group) => compile_hir(&group.sub, budget),
        HirKind::Concat(parts) => {
            let mut code = Vec::new();
            for part in parts {
                code.extend(compile_hir(part, budget)?);
            }
            Some(code)
        }
        HirKind::Alternation(choices) => compile_alternation(choices, budget),
        HirKind::Repetition(repetition) => compile_repetition(repetition, budget),
    }
}

/// Compiles `a|b` to `Split(to b), a, Jump(to the end), b`. It works backwards, so that the length of `b` is known.
fn compile_alternation(choices: &[Hir], budget: &mut Work) -> Option<Vec<Instruction>> {
    let (last, others) = choices.split_last()?;
    let mut code = compile_hir(last, budget)?;
    for choice in others.iter().rev() {
        let choice = compile_hir(choice, budget)?;
        // The offset counts the split itself, the choice and the jump.
        let to_later_choices = Instruction::Split(choice.len() as isize + 2);
        let to_end = Instruction::Jump(code.len() as isize + 1);
        code = [&[to_later_choices], &choice[..], &[to_end], &code].concat();
    }
    Some(code)
}

/// Compiles `a{min,max}` to `min` copies of `a`, followed by either a loop or `max - min` optional copies.
fn compile_repetition(repetition: &Repetition, budget: &mut Work) -> Option<Vec<Instruction>> {
    let body = compile_hir(&repetition.sub, budget)?;
    // The length of one optional copy: a split and the body.
    let stride = body.len() as isize + 1;
    // Charge before copying, since nested repetitions multiply. The extra copy pays for a loop.
    let copies = u64::from(repetition.max.unwrap_or(repetition.min)) + 1;
    let instructions = copies.checked_mul(stride as u64)?;
    budget.spend(usize::try_from(instructions).ok()?).ok()?;

    let mut code = Vec::new();
    for _ in 0..repetition.min {
        code.extend_from_slice(&body);
    }
    match repetition.max {
        None => {
            // The split leaves the loop, and the jump returns to the split.
            code.push(Instruction::Split(stride + 1));
            code.extend_from_slice(&body);
            code.push(Instruction::Jump(-stride));
        }
        Some(max) => {
            // Each split skips all the copies that are left.
            for copies_left in (1..=max - repetition.min).rev() {
                code.push(Instruction::Split(copies_left as isize * stride));
                code.extend_from_slice(&body);
            }
        }
    }
    Some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(source: &str) -> Option<Pattern> {
        Pattern::compile(source, &mut Work(100_000))
    }

    #[track_caller]
    fn check(source: &str, matching: &[&str], others: &[&str]) {
        let pattern = compile(source).unwrap();
        for text in matching {
            assert_eq!(pattern.is_found_in(text, &mut Work(u64::MAX)), Ok(true), "{text:?}");
        }
        for text in others {
            assert_eq!(pattern.is_found_in(text, &mut Work(u64::MAX)), Ok(false), "{text:?}");
        }
    }

    #[test]
    fn matches_anywhere_unless_anchored() {
        check("", &["", "a"], &[]);
        check("bc", &["bc", "abcd"], &["", "b c"]);
        check("^bc$", &["bc"], &["abc", "bcd", "bc\n"]);
        check(r"\bcat\b", &["cat", "a cat.", "écat"], &["cats", "_cat"]);
        check(r"\Bcat", &["scat"], &["cat"]);
    }

    #[test]
    fn matches_alternatives_and_repetitions() {
        check("^(ab|c|def)$", &["ab", "c", "def"], &["", "abc"]);
        check("^(ab){2,3}$", &["abab", "ababab"], &["ab", "abababab"]);
        check("^a{2,}$", &["aa", "aaaaa"], &["a"]);
        check("^(a*)*$", &["", "aaa"], &["b"]);
    }

    #[test]
    fn classes_have_their_ecma_meaning() {
        check(r"^\d$", &["7"], &["\u{667}"]);
        check("^.$", &["é", "\u{1f600}"], &["\n", "\r", "\u{2028}"]);
        check("^[^]$", &["\n"], &[""]);
        check("[]", &[], &["", "a"]);
    }

    #[test]
    fn refuses_what_needs_backtracking_or_is_malformed() {
        for source in [r"(a)\1", "a(?=b)", "(?<!a)b", "(", "[a"] {
            assert!(compile(source).is_none(), "{source}");
        }
    }

    #[test]
    fn limits_the_size_of_a_pattern() {
        assert!(compile(&"a".repeat(SOURCE_BYTES_MAX)).is_some());
        assert!(compile(&"a".repeat(SOURCE_BYTES_MAX + 1)).is_none());
        // Four bytes of source, and then four copies of two instructions.
        assert!(Pattern::compile("a{3}", &mut Work(12)).is_some());
        assert!(Pattern::compile("a{3}", &mut Work(11)).is_none());
    }

    #[test]
    fn each_step_of_a_thread_costs_one_unit() {
        // One thread starts and ends at each of four positions.
        let pattern = compile("a").unwrap();
        assert_eq!(pattern.is_found_in("bbb", &mut Work(4)), Ok(false));
        assert_eq!(pattern.is_found_in("bbb", &mut Work(3)), Err(Exhausted));
    }

    #[test]
    fn nested_repetition_takes_linear_work() {
        let pattern = compile("^(a+)+b").unwrap();
        assert_eq!(pattern.is_found_in(&"a".repeat(1000), &mut Work(50_000)), Ok(false));
    }
}
