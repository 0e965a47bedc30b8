//! What the import tells its user: notes on settings, and the variables that the pipeline needs.

use std::cell::RefCell;

use serde::Serialize;

use crate::yaml::Text;

/// A pipeline that read one of these would start with a wrong value, and not ask for the right one.
const SET_BY_THE_SHELL: &[&str] =
    &["HOME", "HOST", "HOSTNAME", "LOGNAME", "PATH", "PWD", "SHELL", "USER", "USERNAME"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    /// The settings have no effect on the data, and keylane needs nothing in their place.
    Unneeded,
    /// The file doesn't say, so the import chose.
    Assumed,
    /// keylane behaves differently, in a way that loses no record.
    Warning,
    /// No pipeline would write the same data.
    Refused,
}

/// A note never quotes a setting's value, since any value may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    pub kind: NoteKind,
    pub settings: Vec<String>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variable {
    pub name: String,
    /// What the variable must hold.
    pub value: String,
}

#[derive(Default)]
pub(crate) struct Report {
    notes: RefCell<Vec<Note>>,
    variables: RefCell<Vec<Variable>>,
}

impl Report {
    /// Settings with the same note are listed together.
    pub fn note(&self, kind: NoteKind, setting: Option<String>, text: &str) {
        let mut notes = self.notes.borrow_mut();
        match notes.iter_mut().find(|note| note.kind == kind && note.text == text) {
            Some(note) => note.settings.extend(setting),
            None => notes.push(Note { kind, settings: setting.into_iter().collect(), text: text.to_owned() }),
        }
    }

    /// A reference to a variable that holds `value`. Its name is made from `hint`, with a number if that name is taken.
    pub fn variable(&self, hint: &str, value: &str) -> Text {
        let stem = hint.replace(|character: char| !character.is_ascii_alphanumeric(), "_").to_uppercase();
        let is_name = stem.starts_with(|first: char| first.is_ascii_alphabetic());
        let is_name = is_name && !SET_BY_THE_SHELL.contains(&stem.as_str());
        let stem = if is_name { stem } else { format!("VALUE_{stem}") };
        let mut variables = self.variables.borrow_mut();
        if let Some(known) =
            variables.iter().find(|known| known.value == value && known.name.starts_with(&stem))
        {
            return Text::variable(&known.name);
        }
        let is_taken = variables.iter().any(|known| known.name == stem);
        let name = if is_taken { format!("{stem}_{}", variables.len() + 1) } else { stem };
        let reference = Text::variable(&name);
        variables.push(Variable { name, value: value.to_owned() });
        reference
    }

    /// A reference to a variable that the worker had too.
    pub fn inherited_variable(&self, name: &str) -> Text {
        let mut variables = self.variables.borrow_mut();
        if variables.iter().all(|known| known.name != name) {
            variables.push(Variable {
                name: name.to_owned(),
                value: "the same as in the worker's environment".into(),
            });
        }
        Text::variable(name)
    }

    pub fn finish(self) -> (Vec<Note>, Vec<Variable>) {
        let mut notes = self.notes.into_inner();
        notes.sort_by_key(|note| note.kind);
        for note in &mut notes {
            note.settings.sort();
            note.settings.dedup();
        }
        (notes, self.variables.into_inner())
    }
}
