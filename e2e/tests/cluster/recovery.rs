//! Deletions, lost nodes and lingering pods.
