//! Where a result goes: stdout, or a file that appears whole or not at all.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::messages;
use crate::error::{Error, Result};
use crate::input::Reading;
use crate::render::{Format, Report, View};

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
        self.write(report.render(&self.view, inputs).as_bytes())?;
        report.notes().iter().for_each(|note| messages::note(note));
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
            Some(path) => write_file(path, write),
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

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn write_file(
    path: &Path,
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> io::Result<()> {
    let existing = path.metadata().ok();
    // A device, a pipe or a descriptor such as /dev/stdout is written to, never replaced.
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) || is_descriptor(path) {
        return write(&mut OpenOptions::new().append(true).open(path)?);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let permissions =
        existing.map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
    let mut file = tempfile::Builder::new()
        .prefix(".heapscope-")
        .permissions(permissions)
        .tempfile_in(directory_of(&target))?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(target).map(|_| ()).map_err(|failure| failure.error)
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|descriptor| path.starts_with(descriptor))
}
