//! Decides whether to ask a model again after a failure, and how long to wait first.

use std::time::Duration;

use reseal_wire::Failure;

/// With waits of about 0.5, 1 and 2 s, these outlast a brief fault. After a longer one, the run can be resumed.
const FAULT_ATTEMPTS: u32 = 4;
/// The waits add up to more than a minute, which is the period over which providers count requests and tokens.
const BUSY_ATTEMPTS: u32 = 8;
/// Each later wait is twice the one before.
pub(super) const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A wait is lengthened by up to this share, so that runs that were refused together do not return together.
const JITTER: f64 = 0.25;
/// A server that asks for a longer wait has a quota that a person should hear about.
const WAIT_MAX: Duration = Duration::from_secs(120);

/// Counts the failures of one request.
#[derive(Default)]
pub(super) struct Retries {
    attempts: u32,
    /// The failures that were not a busy server's.
    faults: u32,
}

impl Retries {
    /// The wait before the next attempt, or else the failure to report.
    ///
    /// `random` is from 0 to 1.
    pub(super) fn wait_after(&mut self, failure: Failure, random: f64) -> Result<Duration, Failure> {
        let (Failure::Transient(why, requested_wait) | Failure::Busy(why, requested_wait)) = &failure else {
            return Err(failure);
        };
        self.attempts += 1;
        self.faults += u32::from(matches!(failure, Failure::Transient(..)));
        if let Some(wait) = requested_wait.filter(|wait| *wait > WAIT_MAX) {
            return Err(Failure::transient(format!("{why} (it asks for a wait of {} s)", wait.as_secs())));
        }
        if self.faults == FAULT_ATTEMPTS || self.attempts == BUSY_ATTEMPTS {
            return Err(Failure::transient(format!("{why} (after {} attempts)", self.attempts)));
        }
        let backoff = FIRST_WAIT * 2u32.pow(self.attempts - 1);
        Ok(requested_wait.unwrap_or(backoff.mul_f64(1.0 + JITTER * random)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(failure: &Failure, random: f64) -> Vec<f64> {
        let mut retries = Retries::default();
        std::iter::from_fn(|| retries.wait_after(failure.clone(), random).ok()).map(|wait| wait.as_secs_f64()).collect()
    }

    #[test]
    fn a_rate_limit_is_waited_out_for_over_a_minute() {
        let limited = Failure::classify(Some(429), "Slow down");
        assert_eq!(waits(&limited, 0.0), [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
        assert_eq!(waits(&limited, 1.0)[..2], [0.625, 1.25]);
    }

    #[test]
    fn another_fault_gets_a_few_attempts_and_a_refusal_gets_one() {
        assert_eq!(waits(&Failure::classify(Some(500), "Oops"), 0.0), [0.5, 1.0, 2.0]);
        assert!(waits(&Failure::classify(Some(400), "No"), 0.0).is_empty());
    }

    #[test]
    fn a_wait_that_the_server_names_is_kept_unless_it_is_too_long() {
        assert_eq!(waits(&Failure::Busy(String::new(), Some(WAIT_MAX)), 1.0), [120.0; 7]);
        assert!(waits(&Failure::Busy(String::new(), Some(WAIT_MAX * 2)), 1.0).is_empty());
    }
}
