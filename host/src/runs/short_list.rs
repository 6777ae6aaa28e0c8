//! Shortens a list for a message.

/// A message lists this many items, and counts the rest.
const LISTED_MAX: usize = 10;

/// The first few of `items`, and how many more there are.
pub(crate) fn listed(items: &[String], separator: &str) -> String {
    if items.len() <= LISTED_MAX {
        return items.join(separator);
    }
    format!("{} and {} more", items[..LISTED_MAX].join(separator), items.len() - LISTED_MAX)
}
