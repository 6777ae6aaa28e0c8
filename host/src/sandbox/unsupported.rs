//! On any other system there is no sandbox, so an agent that asks for one does not run.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{Policy, unavailable};
use crate::Result;

/// No value of this type can be made.
#[derive(Debug)]
pub(super) enum Confinement {}

impl Confinement {
    pub(super) fn new(_: &Policy, _: &[PathBuf], _: &Path) -> Result<Self> {
        Err(unavailable("it needs Linux on x86-64").with_hint("use such a machine, or remove [sandbox]"))
    }

    pub(super) fn apply_to(&self, _: &mut Command, _: &Path, _: &[PathBuf]) {
        match *self {}
    }
}

pub(crate) fn has_mount_namespaces() -> bool {
    false
}
