//! Topics that are deleted and created again.
