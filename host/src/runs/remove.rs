//! Removes runs, each with its descendants. Only their heads are removed here, and their blocks stay in the store.

use std::collections::{HashMap, HashSet};

use crate::{Error, ErrorKind, Head, Host, Result};

impl Host {
    /// Removes a run that nobody is driving, and its children.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.remove_all(&[name])
    }

    /// Removes several runs, with one pass over the store's heads. If a name is unknown, none is removed.
    pub fn remove_all(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let named = names.iter().map(|name| self.head(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let heads = self.store.heads()?;
        let mut children = children_by_parent(&heads);
        let mut removed = HashSet::new();
        for head in &named {
            if removed.contains(head.name.as_str()) {
                continue;
            }
            // A waiting parent would start the child again, which would repeat its writes.
            if let Some(parent) = self.waiting_parent(head)? {
                return Err(Error::new(ErrorKind::Needed, format!("run {} waits for this child", parent.name))
                    .with_hint(format!("cancel or remove {} instead", parent.name)));
            }
            let descendants = take_descendants(&mut children, &head.name);
            self.remove_family(&head.name, &descendants)?;
            removed.insert(head.name.as_str());
            removed.extend(descendants);
        }
        for head in heads.iter().filter(|head| head.notes.folder.is_some() && removed.contains(head.name.as_str())) {
            if let Some(index) = self.index_of(head) {
                index.remove();
            }
        }
        Ok(())
    }

    /// A family can be larger than the number of locks that one process can hold, so each child is locked in turn.
    fn remove_family(&self, parent: &str, descendants: &[&str]) -> Result<()> {
        let _lock = self.store.lock(parent)?;
        // Nothing is removed if any descendant is being driven.
        for child in descendants {
            drop(self.store.lock(child)?);
        }
        self.remove_one(parent)?;
        for child in descendants {
            let _lock = self.store.lock(child)?;
            self.remove_one(child)?;
        }
        Ok(())
    }

    /// Removes a head, and the output that was kept of its unknown calls.
    fn remove_one(&self, name: &str) -> Result<()> {
        let markers = self.site().markers();
        // Opening a run is slow, and a damaged one must still be removed.
        if !markers.reports().is_empty()
            && let Ok(run) = self.watch(name)
        {
            run.status().calls.iter().for_each(|call| markers.forget_report(&call.key));
        }
        self.store.remove(name)
    }
}

/// The names of each run's children, by the name of that run.
type Children<'a> = HashMap<&'a str, Vec<&'a str>>;

fn children_by_parent(heads: &[Head]) -> Children<'_> {
    let mut children = Children::new();
    for head in heads {
        if let Some(parent) = &head.notes.parent {
            children.entry(parent.as_str()).or_default().push(head.name.as_str());
        }
    }
    children
}

/// Takes all the descendants of a run out of `children`, each after its parent.
fn take_descendants<'a>(children: &mut Children<'a>, name: &str) -> Vec<&'a str> {
    let mut descendants = children.remove(name).unwrap_or_default();
    let mut next = 0;
    while let Some(&parent) = descendants.get(next) {
        descendants.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    descendants
}
