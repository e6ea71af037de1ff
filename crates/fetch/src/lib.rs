//! Fetches Git repositories and archives into file trees.
