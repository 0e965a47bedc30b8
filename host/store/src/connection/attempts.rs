//! What a search for bad records needs of a transaction: to undo the plugin's writes, and to learn why they failed.
