//! `heapscope serve`.

use std::path::PathBuf;

use crate::analysis::browse::Browser;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, PageFlags};
use crate::cli::{default_dump, messages};
use crate::render::Format;
use crate::render::reports::browser::Links;
use crate::serve::Server;
use crate::util::error::{Error, Result};

/// Let me look around: load a heap once, and click through it in a browser
#[derive(clap::Args)]
#[command(after_help = "\
It listens on 127.0.0.1 only, and prints a URL with a secret in it. Ctrl-C ends it.

Example:
  heapscope serve dump.json")]
pub struct Arguments {
    /// One heap dump, several of one process (oldest first), or a recording [default: piped data, the dump last named here, ./dump.json]
    dumps: Vec<PathBuf>,

    /// [default: any free one]
    #[arg(long, default_value = "0", hide_default_value = true)]
    port: u16,

    #[command(flatten)]
    page: PageFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let failure = |error| {
            Error::usage(format!(
                "cannot serve on port {}: {error}; try another --port, or none",
                self.port
            ))
        };
        let (server, output) =
            (Server::bind(self.port).map_err(failure)?, Output::new(None, Format::Text, None));
        let dumps = default_dump::unless_named(self.dumps)?;
        let page = Dumps::new(session, &dumps, &output).overview(&self.page, Links::ToServer)?;
        let (graph, leaks) = page.graph.zip(page.leaks).ok_or_else(|| {
            Error::usage("there is no heap to look at; `heapscope report` needs none")
        })?;
        // Requests borrow the graph until the process ends.
        let browser = Browser::new(Box::leak(Box::new(graph)), self.page.show_strings);
        messages::note("open this URL; Ctrl-C ends the server");
        output.write(format!("{}\n", server.url().map_err(failure)?).as_bytes())?;
        server.run(page.html, leaks, browser).map_err(failure)
    }
}
