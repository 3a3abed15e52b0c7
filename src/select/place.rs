//! Lines of code in a backtrace, and which of them a programmer wants to see.

use crate::heap::Site;
use crate::ruby::{Frame, Package, Sources};

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub site: Site,
    pub method: Option<String>,
    /// The line's text, for a place that is shown, if its file is at hand.
    pub source: Option<String>,
}

impl Place {
    /// `None` for a file that `sources` lacks, and for the recorder's own.
    pub fn of(frame: &Frame, sources: &Sources<'_>) -> Option<Self> {
        let file = sources.file(&frame.file).filter(|it| it.package.name() != "heapscope")?;
        let site = Site { file: file.clone(), line: frame.line };
        Some(Self { site, method: frame.method.clone(), source: None })
    }

    pub fn all(frames: &[Frame], sources: &Sources<'_>) -> Vec<Self> {
        frames.iter().filter_map(|frame| Self::of(frame, sources)).collect()
    }

    pub fn quoted(&self, sources: &Sources<'_>) -> Self {
        Self { source: sources.line(&self.site.file, self.site.line), ..self.clone() }
    }

    /// Code without a file, as from `eval`, is no place to edit.
    pub fn is_applications(&self) -> bool {
        self.site.file.package == Package::App && !self.site.file.path.starts_with('(')
    }

    /// The method that it is written in, of which a block is a part.
    pub fn written_in(&self) -> Option<&str> {
        self.method.as_deref()?.rsplit(" in ").next()
    }
}

/// The application's innermost line in `backtrace`, or else the innermost.
pub fn own_line(backtrace: &[Place]) -> Option<&Place> {
    backtrace.iter().find(|it| it.is_applications()).or(backtrace.first())
}
