//! The rules and the combiner, on facts alone: no dump and no Ruby.

mod corpus;
mod laws;
mod redmine;
mod series;
