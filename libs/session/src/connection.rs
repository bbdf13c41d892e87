//! What a statement's names are relative to.

use tarn_history::MAIN;

/// The state that `USE` changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// The current branch or tag.
    pub reference: String,
    /// The hash that `USE ... AT` chose. Without one the connection follows the ref.
    pub commit: Option<String>,
    /// The current namespace.
    pub namespace: Vec<String>,
}

impl Default for Connection {
    fn default() -> Self {
        Self { reference: MAIN.to_owned(), commit: None, namespace: vec!["default".to_owned()] }
    }
}
