//! Fills ordered maps and sets without `collect`, which compiles a sort of 8 KB into the guest for each kind of item.

pub(crate) trait Gather: Iterator + Sized {
    fn gather<C: Default + Extend<Self::Item>>(self) -> C {
        let mut gathered = C::default();
        gathered.extend(self);
        gathered
    }
}

impl<I: Iterator> Gather for I {}
