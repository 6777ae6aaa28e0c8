//! Remembers what was last made of a value, so that a request costs only its new messages.

use std::{
    any::Any,
    sync::{Arc, Mutex, PoisonError},
};

/// It is no part of the value that holds it: all are equal, and a clone starts empty.
#[derive(Debug, Default)]
pub(crate) struct Memo(Mutex<Option<Arc<dyn Any + Send + Sync>>>);

impl Memo {
    /// What `make` gives, which must depend only on the holder and on `key`.
    pub(crate) fn get<K, T>(&self, key: K, make: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match kept.as_ref().and_then(|kept| kept.downcast_ref::<(K, Arc<T>)>()) {
            Some((known, made)) if *known == key => made.clone(),
            _ => {
                let made = Arc::new(make());
                *kept = Some(Arc::new((key, made.clone())));
                made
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
