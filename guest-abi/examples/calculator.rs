//! A wasm tool for exact arithmetic: `{"expression": "(19.99 + 0.01) * 3 / 7"}` gives `60/7 (about 8.571428571428571)`.

use std::{iter::Peekable, str::Chars};

reseal_guest_abi::export_tool!(calculate);

const NESTING_MAX: u32 = 100;
const TOO_LARGE: &str = "a number needs more than 38 digits";

/// A fraction in lowest terms, with a positive denominator.
#[derive(Clone, Copy)]
struct Fraction(i128, i128);

impl Fraction {
    fn new(numerator: Option<i128>, denominator: Option<i128>) -> Result<Self, String> {
        let fits = |number: Option<i128>| number.filter(|number| *number != i128::MIN).ok_or(TOO_LARGE);
        let (numerator, denominator) = (fits(numerator)?, fits(denominator)?);
        if denominator == 0 {
            return Err("division by zero".into());
        }
        let (mut divisor, mut rest) = (denominator.abs(), numerator.abs());
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Ok(Self(numerator / divisor * denominator.signum(), denominator.abs() / divisor))
    }

    fn apply(self, operator: char, Self(top, bottom): Self) -> Result<Self, String> {
        let (left, right, common) = (self.0.checked_mul(bottom), top.checked_mul(self.1), self.1.checked_mul(bottom));
        match operator {
            '+' => Self::new(left.zip(right).and_then(|(left, right)| left.checked_add(right)), common),
            '-' => Self(-top, bottom).apply('+', self),
            '*' => Self::new(self.0.checked_mul(top), common),
            _ => Self::new(left, right),
        }
    }
}

type Input<'a> = Peekable<Chars<'a>>;

fn operator(input: &mut Input<'_>, wanted: &str) -> Option<char> {
    while input.next_if(|next| next.is_whitespace()).is_some() {}
    input.next_if(|next| wanted.contains(*next))
}

/// Reads operands joined by the first of `levels`, which bind more tightly from left to right.
fn chain(input: &mut Input<'_>, levels: &[&str], depth: u32) -> Result<Fraction, String> {
    let Some((level, tighter)) = levels.split_first() else { return operand(input, depth) };
    let mut value = chain(input, tighter, depth)?;
    while let Some(operator) = operator(input, level) {
        value = value.apply(operator, chain(input, tighter, depth)?)?;
    }
    Ok(value)
}

fn expression(input: &mut Input<'_>, depth: u32) -> Result<Fraction, String> {
    chain(input, &["+-", "*/"], depth)
}

fn operand(input: &mut Input<'_>, depth: u32) -> Result<Fraction, String> {
    match operator(input, "-(") {
        Some(_) if depth == NESTING_MAX => Err("the expression is nested too deeply".into()),
        Some('-') => operand(input, depth + 1).map(|value| Fraction(-value.0, value.1)),
        Some(_) => expression(input, depth + 1)
            .and_then(|value| operator(input, ")").map(|_| value).ok_or("a ) is missing".into())),
        None => {
            let number: String =
                std::iter::from_fn(|| input.next_if(|next| next.is_ascii_digit() || *next == '.')).collect();
            let (whole, decimals) = number.split_once('.').unwrap_or((&number, ""));
            let digits = format!("{whole}{decimals}").parse().map_err(|_| "expected a number of at most 38 digits")?;
            Fraction::new(Some(digits), 10i128.checked_pow(decimals.len() as u32))
        }
    }
}

fn calculate(arguments: &str) -> Result<String, String> {
    let arguments: serde_json::Value = serde_json::from_str(arguments).map_err(|error| error.to_string())?;
    let mut input = arguments["expression"].as_str().ok_or("give the expression as text")?.chars().peekable();
    match (expression(&mut input, 0)?, input.next()) {
        (_, Some(extra)) => Err(format!("{extra:?} is not understood; use numbers, + - * / and parentheses")),
        (Fraction(whole, 1), None) => Ok(whole.to_string()),
        (Fraction(top, bottom), None) => Ok(format!("{top}/{bottom} (about {})", top as f64 / bottom as f64)),
    }
}
