//! The rules on saved facts.
