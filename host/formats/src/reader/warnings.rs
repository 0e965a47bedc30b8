//! Warnings about settings of the source that its messages show to be unsafe.

use parking_lot::Mutex;

/// Each warning is a constant, next to the code that raises it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceWarning(&'static str);

impl SourceWarning {
    pub(crate) const fn new(text: &'static str) -> Self {
        Self(text)
    }

    /// What is wrong, and how to fix it.
    pub fn text(self) -> &'static str {
        self.0
    }
}

/// The warnings that one decoder has raised. Each is logged once.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<Vec<SourceWarning>>);

impl Warnings {
    pub fn raise(&self, warning: SourceWarning) {
        let mut raised = self.0.lock();
        if !raised.contains(&warning) {
            raised.push(warning);
            drop(raised);
            tracing::warn!("{}", warning.text());
        }
    }

    pub fn raised(&self) -> Vec<SourceWarning> {
        self.0.lock().clone()
    }
}
