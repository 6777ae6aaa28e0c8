//! Forgets runs, each with its children.

use std::collections::{HashMap, HashSet};

use crate::{Error, ErrorKind, Host, Result};

impl Host {
    /// Forgets a run that nobody is driving, and its children.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.remove_all(&[name])
    }

    /// The same for several runs, with one pass over the store's heads. If a name is unknown, none is removed.
    pub fn remove_all(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let named = names.iter().map(|name| self.head(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let heads = self.store.heads()?;
        let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
        for head in &heads {
            if let Some(parent) = &head.notes.parent {
                children.entry(parent).or_default().push(&head.name);
            }
        }
        let mut removed = HashSet::new();
        for head in &named {
            if removed.contains(head.name.as_str()) {
                continue;
            }
            // Its parent would start it afresh, and repeat its writes.
            if let Some(parent) = self.waiting_parent(head)? {
                let why = format!("run {0} waits for this child; cancel or remove {0} instead", parent.name);
                return Err(Error::new(ErrorKind::Needed, why));
            }
            let mut descendants = children.remove(head.name.as_str()).unwrap_or_default();
            let mut next = 0;
            while let Some(parent) = descendants.get(next) {
                descendants.extend(children.remove(parent).unwrap_or_default());
                next += 1;
            }
            self.remove_family(&head.name, &descendants)?;
            removed.insert(head.name.as_str());
            removed.extend(descendants);
        }
        Ok(())
    }

    /// A family can be larger than the number of locks that one process can hold, so each child is locked in turn.
    fn remove_family(&self, parent: &str, descendants: &[&str]) -> Result<()> {
        let _lock = self.store.lock(parent)?;
        for child in descendants {
            drop(self.store.lock(child)?);
        }
        self.store.remove(parent)?;
        for child in descendants {
            let _lock = self.store.lock(child)?;
            self.store.remove(child)?;
        }
        Ok(())
    }
}
