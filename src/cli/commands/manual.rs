//! Shell completions and the man page, both made from the arguments themselves.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::output::Output;
use crate::render::Format;
use crate::util::error::Result;

/// Print the script that completes heapscope's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  heapscope completions bash > ~/.local/share/bash-completion/completions/heapscope")]
pub struct Completions {
    shell: Shell,
}

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  heapscope man > ~/.local/share/man/man1/heapscope.1")]
pub struct ManPage {}

impl Completions {
    pub fn run(self, mut command: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "heapscope", &mut script);
        Output::new(None, Format::Text, None).write(&script)
    }
}

impl ManPage {
    /// One page, with a section for each command.
    pub fn run(self, command: Command) -> Result<()> {
        Output::new(None, Format::Text, None).write_with(|out| {
            let page = Man::new(command.clone());
            page.render_title(out)?;
            page.render_name_section(out)?;
            page.render_synopsis_section(out)?;
            page.render_options_section(out)?;
            for subcommand in command.get_subcommands() {
                let help = subcommand
                    .clone()
                    .bin_name(format!("heapscope {}", subcommand.get_name()))
                    .term_width(90)
                    .render_long_help()
                    .to_string();
                writeln!(out, ".SH \"HEAPSCOPE {}\"\n.nf", subcommand.get_name().to_uppercase())?;
                help.lines().try_for_each(|line| {
                    writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))
                })?;
                writeln!(out, ".fi")?;
            }
            Ok(())
        })
    }
}
