//! Exact arithmetic on JSON numbers. Floats would round 64-bit integers and decimals.

use alloc::string::String;
use core::{cmp::Ordering, fmt};

/// Exponents beyond this are clamped, which keeps all sums inside 64 bits.
const EXPONENT_MAX: i64 = 1_000_000_000_000_000;

/// `digits × 10^exponent`, with no zero at either end of `digits`. Zero has no digits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// Reads a number that matches JSON's grammar.
    pub(crate) fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let overflowed = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
        let exponent = exponent.parse().unwrap_or(overflowed).clamp(-EXPONENT_MAX, EXPONENT_MAX);
        let all = [whole.trim_start_matches('-'), fraction].concat();
        let significant = all.trim_end_matches('0');
        if significant.is_empty() {
            return Self::default();
        }
        Self {
            negative: text.starts_with('-'),
            digits: significant.trim_start_matches('0').into(),
            exponent: exponent - fraction.len() as i64 + (all.len() - significant.len()) as i64,
        }
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// The value as a count, if it is one. Counts past 64 bits saturate.
    pub(crate) fn to_count(&self) -> Option<u64> {
        if self.negative || !self.is_integer() {
            return None;
        }
        let digits = if self.digits.is_empty() { 0 } else { self.digits.parse().unwrap_or(u64::MAX) };
        Some(digits.saturating_mul(10u64.saturating_pow(self.exponent.min(20) as u32)))
    }

    /// The digits and exponent, if this is positive and its digits fit 64 bits.
    pub(crate) fn to_divisor(&self) -> Option<(u64, i64)> {
        Some((self.digits.parse().ok().filter(|_| !self.negative)?, self.exponent))
    }

    pub(crate) fn is_multiple_of(&self, (digits, exponent): (u64, i64)) -> bool {
        if self.digits.is_empty() {
            return true;
        }
        // 64 zeros supply all the twos and fives that a 64-bit divisor can hold.
        let zeros = core::iter::repeat_n(b'0', (self.exponent - exponent).clamp(0, 64) as usize);
        let dividend = self.digits.bytes().chain(zeros);
        let remainder = dividend.fold(0, |rest, digit| (rest * 10 + u128::from(digit - b'0')) % u128::from(digits));
        self.exponent >= exponent && remainder == 0
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let sign = |number: &Self| if number.negative { -1 } else { i8::from(!number.digits.is_empty()) };
        let scale = |number: &Self| number.exponent + number.digits.len() as i64;
        let size = (scale(self), &self.digits).cmp(&(scale(other), &other.digits));
        sign(self).cmp(&sign(other)).then(if self.negative { size.reverse() } else { size })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}0{}e{}", if self.negative { "-" } else { "" }, self.digits, self.exponent)
    }
}
