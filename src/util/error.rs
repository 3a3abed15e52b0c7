//! Defines the error that ends a command. Every message says where, what, and what to try.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: cannot read: {source}{}", read_advice(.source))]
    Read { path: String, source: io::Error },

    #[error("{path}: cannot write: {source}; choose another place with -o")]
    Write { path: String, source: io::Error },

    /// The input was read, but is not what the command needs.
    #[error("{path}: {problem}")]
    Input { path: String, problem: String },

    /// The arguments ask for something impossible.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    pub fn read(path: &str, source: io::Error) -> Self {
        Self::Read { path: path.to_owned(), source }
    }

    pub fn input(path: &str, problem: impl Into<String>) -> Self {
        Self::Input { path: path.to_owned(), problem: problem.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }
}

fn read_advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => "; try as the user who wrote the file",
        io::ErrorKind::IsADirectory => "; name a file in it",
        _ => "",
    }
}
