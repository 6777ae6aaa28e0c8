//! `pattern` in linear time: a Pike machine whose every step is counted as work.
//!
//! `regex-syntax` parses. Matching is done here because a regex engine does not count its steps,
//! and the count decides a verdict.

use alloc::{sync::Arc, vec, vec::Vec};

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::{Exhausted, Work, ecma};

const SOURCE_BYTES_MAX: usize = 4096;

#[derive(Clone, Debug)]
enum Instruction {
    Take(Arc<[(char, char)]>),
    Look(Look),
    /// Goes both to the next instruction and to this offset.
    Split(isize),
    Jump(isize),
}

/// A program that has matched when it runs off its end.
#[derive(Debug)]
pub(super) struct Pattern(Vec<Instruction>);

impl Pattern {
    /// Gives `None` where the pattern needs backtracking, is malformed, or takes more than `room`.
    pub(super) fn compile(source: &str, room: &mut Work) -> Option<Self> {
        if source.len() > SOURCE_BYTES_MAX {
            return None;
        }
        room.spend(source.len()).ok()?;
        let hir = regex_syntax::ParserBuilder::new().nest_limit(64).build().parse(&ecma::translate(source)?).ok()?;
        program(&hir, room).map(Self)
    }

    pub(super) fn is_found_in(&self, text: &str, work: &mut Work) -> Result<bool, Exhausted> {
        work.spend(self.0.len() / 16)?;
        let mut visited_at = vec![usize::MAX; self.0.len()];
        let (mut threads, mut advanced) = (Vec::new(), Vec::new());
        let mut before = None;
        for (position, after) in text.chars().map(Some).chain([None]).enumerate() {
            threads.push(0);
            while let Some(at) = threads.pop() {
                work.spend(1)?;
                let Some(instruction) = self.0.get(at) else { return Ok(true) };
                if core::mem::replace(&mut visited_at[at], position) == position {
                    continue;
                }
                match instruction {
                    Instruction::Take(ranges) if after.is_some_and(|next| covers(ranges, next)) => {
                        advanced.push(at + 1)
                    }
                    Instruction::Look(look) if holds(*look, before, after) => threads.push(at + 1),
                    Instruction::Split(offset) => threads.extend([at + 1, at.wrapping_add_signed(*offset)]),
                    Instruction::Jump(offset) => threads.push(at.wrapping_add_signed(*offset)),
                    Instruction::Take(_) | Instruction::Look(_) => {}
                }
            }
            core::mem::swap(&mut threads, &mut advanced);
            before = after;
        }
        Ok(false)
    }
}

fn covers(ranges: &[(char, char)], character: char) -> bool {
    let at = ranges.partition_point(|range| range.1 < character);
    ranges.get(at).is_some_and(|range| range.0 <= character)
}

fn holds(look: Look, before: Option<char>, after: Option<char>) -> bool {
    let is_word = |side: Option<char>| side.is_some_and(|side| side.is_ascii_alphanumeric() || side == '_');
    match look {
        Look::Start => before.is_none(),
        Look::End => after.is_none(),
        Look::WordAscii => is_word(before) != is_word(after),
        _ => is_word(before) == is_word(after),
    }
}

fn program(hir: &Hir, room: &mut Work) -> Option<Vec<Instruction>> {
    use Instruction::{Jump, Split, Take};
    let mut code = Vec::new();
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => {
            code.extend(str::from_utf8(&literal.0).ok()?.chars().map(|c| Take([(c, c)].into())))
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            room.spend(class.ranges().len() / 4).ok()?;
            code.push(Take(class.iter().map(|range| (range.start(), range.end())).collect()));
        }
        HirKind::Look(look @ (Look::Start | Look::End | Look::WordAscii | Look::WordAsciiNegate)) => {
            code.push(Instruction::Look(*look));
        }
        HirKind::Look(_) => return None,
        HirKind::Capture(group) => return program(&group.sub, room),
        HirKind::Concat(parts) => {
            for part in parts {
                code.extend(program(part, room)?);
            }
        }
        HirKind::Alternation(choices) => {
            let (last, others) = choices.split_last()?;
            code = program(last, room)?;
            for choice in others.iter().rev() {
                let choice = program(choice, room)?;
                code = [&[Split(choice.len() as isize + 2)], &choice[..], &[Jump(code.len() as isize + 1)], &code]
                    .concat();
            }
        }
        HirKind::Repetition(repetition) => {
            let body = program(&repetition.sub, room)?;
            let stride = body.len() as isize + 1;
            let copies = u64::from(repetition.max.unwrap_or(repetition.min)) + 1;
            room.spend(usize::try_from(copies.checked_mul(stride as u64)?).ok()?).ok()?;
            for _ in 0..repetition.min {
                code.extend_from_slice(&body);
            }
            match repetition.max {
                None => code.extend([&[Split(stride + 1)], &body[..], &[Jump(-stride)]].concat()),
                Some(max) => {
                    for left in (1..=max - repetition.min).rev() {
                        code.push(Split(left as isize * stride));
                        code.extend_from_slice(&body);
                    }
                }
            }
        }
    }
    Some(code)
}
