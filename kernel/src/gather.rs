//! A replacement for `collect` on ordered maps and sets, which keeps the guest small.
//!
//! Collecting into a `BTreeMap` or a `BTreeSet` sorts the items first, and that compiles a sort of 8 KB into the guest
//! for each type of item. Inserting them one at a time needs no sort.

pub(crate) trait Gather: Iterator + Sized {
    /// Inserts the items into a new collection.
    fn gather<C: Default + Extend<Self::Item>>(self) -> C {
        let mut gathered = C::default();
        gathered.extend(self);
        gathered
    }
}

impl<I: Iterator> Gather for I {}
