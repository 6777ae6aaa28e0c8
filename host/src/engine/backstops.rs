//! Decides how much fuel and memory one call into a guest may use.
//!
//! The kernel counts every budget itself, so these caps exist only to stop a broken or hostile guest. A correct guest
//! must never reach them, and its work grows with its input. Each cap is therefore a base plus an amount for each byte.
//!
//! Fuel differs between platforms and releases, so the constants are generous margins and not exact bounds.
//! `tests/it/largest.rs` checks them: it sends the largest and most awkward replies that the limits allow, and fails
//! if one uses more than 67% of a cap. Run it, with its ignored test, after changing a constant here or a kernel limit.

use reseal_kernel::Limit;

use super::sandbox::Caps;

/// Covers the work that even a short request can cause, such as the `schema_work` steps of checking a reply.
const BASE_FUEL: u64 = 1_500_000_000;
/// Covers the work that grows with a request. Besides hashing and parsing each byte of a reply, the kernel may spend
/// 32 steps on it in checking the schema, so this allows a little over 900 units of fuel for each such step.
const FUEL_PER_BYTE: u64 = 30_000;
/// Only this much of an answer earns fuel. Otherwise a guest could raise its own cap by answering at length.
const FUELLED_ANSWER_BYTES_MAX: u64 = 1 << 20;
/// Covers the guest's stack and static data, and whatever it allocates for a short request.
const BASE_MEMORY_BYTES: u64 = 256 << 20;
/// Parsed JSON is many times larger than its text: in `[[0],[0]]`, every four bytes become an array and a number.
const MEMORY_PER_BYTE: u64 = 96;

/// The sizes, in bytes, of what an instance has been sent and has answered.
///
/// A guest keeps blocks between operations, so its caps follow the largest operation so far and not the latest.
#[derive(Default)]
pub(super) struct Load {
    /// The requests of the operation under way. It takes several if the guest asks for blocks.
    current_operation: u64,
    largest_operation: u64,
    /// An agent's memory can grow by small patches, and then its size shows only in what the guest returns.
    largest_answer: u64,
}

impl Load {
    pub(super) fn record_request(&mut self, bytes: u64) {
        self.current_operation += bytes;
        self.largest_operation = self.largest_operation.max(self.current_operation);
    }

    pub(super) fn record_answer(&mut self, bytes: u64) {
        self.largest_answer = self.largest_answer.max(bytes);
    }

    pub(super) fn end_operation(&mut self) {
        self.current_operation = 0;
    }

    /// The caps for the next call.
    pub(super) fn caps(&self) -> Caps {
        let fuelled_bytes = self.largest_operation + self.largest_answer.min(FUELLED_ANSWER_BYTES_MAX);
        let held_bytes = self.largest_operation + self.largest_answer.min(Limit::MemoryBytes.ceiling());
        Caps {
            fuel: fuelled_bytes.saturating_mul(FUEL_PER_BYTE).saturating_add(BASE_FUEL),
            memory_bytes: held_bytes.saturating_mul(MEMORY_PER_BYTE).saturating_add(BASE_MEMORY_BYTES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caps_follow_the_largest_operation() {
        let mut load = Load::default();
        load.record_request(100);
        load.record_request(200);
        load.end_operation();
        load.record_request(50);
        assert_eq!(load.caps().fuel, BASE_FUEL + 300 * FUEL_PER_BYTE);
        assert_eq!(load.caps().memory_bytes, BASE_MEMORY_BYTES + 300 * MEMORY_PER_BYTE);
    }

    #[test]
    fn a_long_answer_raises_the_caps_only_so_far() {
        let mut load = Load::default();
        load.record_answer(u64::MAX);
        assert_eq!(load.caps().fuel, BASE_FUEL + FUELLED_ANSWER_BYTES_MAX * FUEL_PER_BYTE);
        assert_eq!(load.caps().memory_bytes, BASE_MEMORY_BYTES + Limit::MemoryBytes.ceiling() * MEMORY_PER_BYTE);
    }
}
