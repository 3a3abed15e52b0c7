//! Where a result goes: stdout, or a file that appears whole or not at all.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::{interrupt, messages};
use crate::input::Reading;
use crate::render::{Format, Report, View, render};
use crate::util::atomic_file::{Access, directory_of, write_file};
use crate::util::error::{Error, Result};

pub struct Output {
    /// `None` is stdout.
    pub path: Option<PathBuf>,
    pub view: View,
}

impl Output {
    pub fn new(path: Option<PathBuf>, format: Format, limit: Option<usize>) -> Self {
        let path = path.filter(|path| path.as_os_str() != "-");
        let on_terminal = path.is_none() && io::stdout().is_terminal();
        let width = terminal_size::terminal_size_of(io::stdout())
            .filter(|_| on_terminal)
            .map(|(width, _)| width.0.into());
        let colour = path.is_none()
            && anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Self { path, view: View { format, limit, width, colour } }
    }

    /// Refuses, before any time is spent, a file that cannot or must not be written.
    pub fn check_against(&self, input: &Path) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let is_input = || {
            // Opening anything but a regular file could block, or take data from a pipe.
            let input = match input.to_str() {
                Some("-") => Handle::stdin().ok()?,
                _ => Handle::from_path(Some(input).filter(|input| input.is_file())?).ok()?,
            };
            Some(path.is_file() && Handle::from_path(path).ok()? == input)
        };
        if is_input() == Some(true) {
            return Err(Error::usage(format!(
                "{}: -o would overwrite the input; choose another name",
                path.display()
            )));
        }
        self.check_writable()
    }

    pub fn check_writable(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let refusal = if path.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else {
            directory_of(path).metadata()
        };
        refusal
            .map(|_| ())
            .map_err(|source| Error::Write { path: path.display().to_string(), source })
    }

    /// For a report that is not one table.
    pub fn without_csv(self) -> Result<Self> {
        match self.view.format {
            Format::Csv => {
                Err(Error::usage("this report is not a table, so it has no CSV; try --format json"))
            }
            _ => Ok(self),
        }
    }

    pub fn report(&self, report: &impl Report, inputs: &[Reading]) -> Result<()> {
        self.write_noted(&render(report, &self.view, inputs), report.notes())
    }

    pub fn write_noted(&self, text: &str, notes: &[String]) -> Result<()> {
        self.write(text.as_bytes())?;
        notes.iter().for_each(|note| messages::note(note));
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.write_with(|out| out.write_all(bytes))
    }

    pub fn write_with(
        &self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> Result<()> {
        let written = match &self.path {
            Some(path) => {
                interrupt::clean_up_on_signals();
                write_file(path, Access::Usual, write)
            }
            None => write(&mut io::stdout()).and_then(|()| io::stdout().flush()),
        };
        // `write` passes on a failure to read its own input inside an `io::Error`.
        match written.map_err(|error| error.downcast::<Error>()) {
            Err(Ok(error)) => Err(error),
            Err(Err(source)) if source.kind() != io::ErrorKind::BrokenPipe => {
                let path = self
                    .path
                    .as_ref()
                    .map_or("stdout".to_owned(), |path| path.display().to_string());
                Err(Error::Write { path, source })
            }
            _ => Ok(()),
        }
    }
}
