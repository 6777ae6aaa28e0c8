//! Exact arithmetic on JSON numbers. Floats would round 64-bit integers and decimals.

use alloc::string::String;
use core::{cmp::Ordering, fmt};

/// Exponents beyond this are clamped, so that adding a text's length to one, or subtracting two, cannot overflow.
const EXPONENT_MAX: i64 = 1_000_000_000_000_000;
/// 10^20 is the first power of ten that does not fit 64 bits, so any larger exponent saturates a count as well.
const SATURATING_EXPONENT: i64 = 20;
/// A 64-bit divisor has fewer than 64 factors of two or five, so further zeros cannot make a number its multiple.
const DIVIDEND_ZEROS_MAX: i64 = 64;

/// The number `digits × 10^exponent`.
///
/// `digits` has no zero at either end, so each number has one representation. Zero has no digits and is not negative.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

/// The positive number `digits × 10^exponent`, where the digits fit 64 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Divisor {
    digits: u64,
    exponent: i64,
}

impl Decimal {
    /// Reads a number that matches JSON's grammar.
    pub(crate) fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [whole.trim_start_matches('-'), fraction].concat();
        let significant = all_digits.trim_end_matches('0');
        if significant.is_empty() {
            return Self::default();
        }
        let trailing_zeros = all_digits.len() - significant.len();
        Self {
            negative: text.starts_with('-'),
            digits: significant.trim_start_matches('0').into(),
            exponent: parse_exponent(exponent) - fraction.len() as i64 + trailing_zeros as i64,
        }
    }

    fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// The value, if it is a non-negative integer. One that does not fit 64 bits saturates.
    pub(crate) fn to_count(&self) -> Option<u64> {
        if self.negative || !self.is_integer() {
            return None;
        }
        let digits = if self.is_zero() { 0 } else { self.digits.parse().unwrap_or(u64::MAX) };
        let scale = 10u64.saturating_pow(self.exponent.min(SATURATING_EXPONENT) as u32);
        Some(digits.saturating_mul(scale))
    }

    /// The value as a divisor, if it is positive and its digits fit 64 bits.
    pub(crate) fn to_divisor(&self) -> Option<Divisor> {
        if self.negative {
            return None;
        }
        // Zero has no digits, so it fails to parse.
        let digits = self.digits.parse().ok()?;
        Some(Divisor { digits, exponent: self.exponent })
    }

    pub(crate) fn is_multiple_of(&self, divisor: Divisor) -> bool {
        if self.is_zero() {
            return true;
        }
        // No multiple of the divisor has a nonzero digit to the right of the divisor's last one.
        if self.exponent < divisor.exponent {
            return false;
        }
        // Scale both numbers so that the divisor is an integer, and find the remainder by long division.
        let zeros = (self.exponent - divisor.exponent).min(DIVIDEND_ZEROS_MAX) as usize;
        let mut remainder: u128 = 0;
        for digit in self.digits.bytes().chain(core::iter::repeat_n(b'0', zeros)) {
            remainder = (remainder * 10 + u128::from(digit - b'0')) % u128::from(divisor.digits);
        }
        remainder == 0
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let by_magnitude = self.magnitude().cmp(&other.magnitude());
        let within_sign = if self.negative { by_magnitude.reverse() } else { by_magnitude };
        self.sign().cmp(&other.sign()).then(within_sign)
    }

    /// -1, 0 or 1.
    fn sign(&self) -> i8 {
        if self.negative { -1 } else { i8::from(!self.is_zero()) }
    }

    /// A key that orders nonzero numbers by absolute value: the position of the first digit, and then the digits.
    fn magnitude(&self) -> (i64, &str) {
        (self.exponent + self.digits.len() as i64, self.digits.as_str())
    }
}

fn parse_exponent(text: &str) -> i64 {
    // The grammar has been checked, so parsing can only fail by overflow.
    let on_overflow = if text.starts_with('-') { i64::MIN } else { i64::MAX };
    text.parse().unwrap_or(on_overflow).clamp(-EXPONENT_MAX, EXPONENT_MAX)
}

/// Prints the normalized form that identities use. Its length counts as schema work, so it must not change.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        write!(f, "{sign}0{}e{}", self.digits, self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn equal_numbers_have_one_representation() {
        for text in ["120", "120.00", "1.2e2", "1.2E+2", "0.012e4", "1200e-1"] {
            assert_eq!(Decimal::parse(text).to_string(), "012e1", "{text}");
        }
        for text in ["0", "-0", "0.000", "0e99"] {
            assert_eq!(Decimal::parse(text).to_string(), "0e0", "{text}");
        }
        assert_eq!(Decimal::parse("-0.05").to_string(), "-05e-2");
    }

    #[test]
    fn clamps_exponents() {
        assert_eq!(Decimal::parse("1e99999999999999999999").exponent, EXPONENT_MAX);
        assert_eq!(Decimal::parse("1e-99999999999999999999").exponent, -EXPONENT_MAX);
    }

    #[test]
    fn counts_are_non_negative_integers_and_saturate() {
        let count = |text: &str| Decimal::parse(text).to_count();
        assert_eq!(count("-0"), Some(0));
        assert_eq!(count("2.50e1"), Some(25));
        assert_eq!(count("18446744073709551614"), Some(u64::MAX - 1));
        assert_eq!(count("18446744073709551616"), Some(u64::MAX));
        assert_eq!(count("1e4294967296"), Some(u64::MAX));
        assert_eq!(count("2.5"), None);
        assert_eq!(count("-1"), None);
    }

    #[test]
    fn compares_exactly() {
        // The last two are equal as 64-bit floats.
        let rising = ["-10", "-9.5", "-1e-9", "0", "1e-9", "0.2", "0.21", "9007199254740992", "9007199254740993"];
        for (left_index, left) in rising.into_iter().enumerate() {
            for (right_index, right) in rising.into_iter().enumerate() {
                let order = Decimal::parse(left).compare(&Decimal::parse(right));
                assert_eq!(order, left_index.cmp(&right_index), "{left} and {right}");
            }
        }
    }

    #[test]
    fn finds_multiples_exactly() {
        let is_multiple = |number: &str, divisor: &str| {
            Decimal::parse(number).is_multiple_of(Decimal::parse(divisor).to_divisor().unwrap())
        };
        assert!(is_multiple("0.3", "0.1"));
        assert!(is_multiple("-7.5", "2.5"));
        assert!(is_multiple("0", "700"));
        // The divisor is 2^63.
        assert!(is_multiple("1e1000", "9223372036854775808"));
        assert!(!is_multiple("1e62", "9223372036854775808"));
        assert!(!is_multiple("1e1000", "3"));
        assert!(!is_multiple("0.35", "0.1"));
    }

    #[test]
    fn a_divisor_is_positive_and_fits_64_bits() {
        for text in ["0", "-2", "18446744073709551616"] {
            assert!(Decimal::parse(text).to_divisor().is_none(), "{text}");
        }
    }
}
