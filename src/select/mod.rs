//! Chooses objects and says what to call them: filters, grouping keys, labels, paths and holders.

pub mod filter;
pub mod grouping;
pub mod holder;
pub mod naming;
pub mod path_tree;
pub mod place;
pub mod population;
