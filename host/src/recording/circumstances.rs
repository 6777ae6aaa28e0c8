//! Where and how a program was recorded. A replay needs this to ignore paths that have only moved.
//!
//! It is stamped into the run's definition, so a bundle carries it.

use std::{env, path::Path};

use reseal_wire::json::{Object, Raw};
use serde::{Deserialize, Serialize};

use super::{agents::CodingAgent, place::Place};
use crate::{
    Error, ErrorKind, Result, Snapshot, Stamp, ignored::Ignored, runs::import::observed_agent, tools::KEY_VARIABLES,
};

/// The key in the definition's envelope.
const KEY: &str = "recording";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Circumstances {
    pub(super) agent: Option<CodingAgent>,
    /// The folder in which the program ran.
    pub(super) folder: String,
    pub(super) home: String,
    /// The folder for temporary files.
    pub(super) temporary: String,
    /// Whether the folder is in a git repository.
    pub(super) is_repository: bool,
    /// The names of the variables that held keys. Programs choose their provider by these.
    pub(super) key_variables: Vec<String>,
    pub(super) ignore_fields: Vec<String>,
    pub(super) ignore_texts: Vec<String>,
}

impl Circumstances {
    /// Those of a program that starts now.
    pub(super) fn of_place(place: &Place) -> Self {
        let text = |folder: &Path| folder.to_string_lossy().trim_end_matches('/').to_owned();
        let is_set = |name: &&&str| env::var_os(name).is_some_and(|value| !value.is_empty());
        Self {
            folder: text(&place.folder),
            home: text(&place.home()),
            temporary: text(&place.temporary_folder()),
            is_repository: place.folder.ancestors().any(|folder| folder.join(".git").exists()),
            key_variables: KEY_VARIABLES.iter().filter(is_set).map(|name| name.to_string()).collect(),
            ..Self::default()
        }
    }

    /// Those of a recording. What `reseal proxy` recorded has none, and gives the default.
    pub(super) fn of(recording: &Snapshot) -> Result<Self> {
        let envelope = recording.spec()?.observed.unwrap_or_default();
        serde_json::from_str(Raw::parse(&envelope).get(KEY).json().unwrap_or("{}")).map_err(|cause| {
            Error::new(ErrorKind::Newer, format!("the recording cannot be read: {cause}")).with_hint("upgrade Reseal")
        })
    }

    /// What may differ in a match: what its agent is known to vary, and what the user has named.
    pub(super) fn ignored(&self) -> Result<Ignored> {
        let known_texts = self.agent.map(CodingAgent::changing_texts).unwrap_or_default();
        let mut texts: Vec<String> = known_texts.iter().map(|text| text.to_string()).collect();
        texts.extend_from_slice(&self.ignore_texts);
        Ok(Ignored::new(&texts)?.with_fields(&self.ignore_fields))
    }

    pub(super) fn to_stamp(&self) -> Stamp {
        observed_agent(&Object::new().with("messages", "[]").with(KEY, serde_json::json!(self)).to_string())
    }

    /// Each folder as it was `earlier`, and as it is here.
    pub(super) fn moves_since<'a>(&'a self, earlier: &'a Self) -> Vec<(&'a str, &'a str)> {
        let pairs =
            [(&earlier.folder, &self.folder), (&earlier.home, &self.home), (&earlier.temporary, &self.temporary)];
        let is_folder = |path: &str| path.len() > "/".len();
        pairs
            .iter()
            .map(|(old, new)| (old.as_str(), new.as_str()))
            .filter(|(old, new)| is_folder(old) && is_folder(new))
            .collect()
    }
}
