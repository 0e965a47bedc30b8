//! Records that the guard admitted, and that the target kept out because its row has a higher version.
