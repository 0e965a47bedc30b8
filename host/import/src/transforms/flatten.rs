//! `Flatten`.

use super::Transform;

pub fn value(transform: &mut Transform<'_>) {
    let delimiter = transform.settings.text_or_empty("delimiter").unwrap_or_else(|| ".".into());
    if delimiter.is_empty() {
        transform.settings.refuse("delimiter", "keylane needs a delimiter that is not empty");
    }
    transform.change("flatten", delimiter, |_| false);
}
