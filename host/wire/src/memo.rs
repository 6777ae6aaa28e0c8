//! Remembers the latest translation of a message, so that a request costs only its new messages.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

/// A cache with room for one value. It is no part of whatever holds it: all are equal, and a clone starts empty.
#[derive(Debug, Default)]
pub struct Memo(Mutex<Option<Arc<dyn Any + Send + Sync>>>);

impl Memo {
    /// The cached value for `key`, or else the result of `make`, which must depend only on the holder and on `key`.
    pub(crate) fn get<K, T>(&self, key: K, make: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match kept.as_ref().and_then(|kept| kept.downcast_ref::<(K, Arc<T>)>()) {
            Some((kept_key, value)) if *kept_key == key => value.clone(),
            _ => {
                let value = Arc::new(make());
                *kept = Some(Arc::new((key, value.clone())));
                value
            }
        }
    }
}

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Memo {}
