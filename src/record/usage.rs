//! Measures a process's memory from outside it, for the `log` and for the `headroom` that steps
//! need.

use super::system;

/// One reading of a process's size. All fields but the first are known only on Linux.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub rss_bytes: u64,
    pub peak_rss_bytes: Option<u64>,
    /// The part of RSS that is mapped files.
    pub mapped_bytes: Option<u64>,
    pub swap_bytes: Option<u64>,
}

/// How much of a process's memory it shares with others.
#[derive(Clone, Copy)]
pub struct Sharing {
    /// RSS with each shared page divided among its users.
    pub pss_bytes: u64,
    pub private_bytes: u64,
    /// The part of RSS that is in transparent huge pages.
    pub huge_page_bytes: u64,
}

/// The sum in bytes of the lines that begin with `prefix`, in a file of /proc that counts in kB.
fn bytes_in(text: &str, prefix: &str) -> Option<u64> {
    let lines = text.lines().filter(|line| line.starts_with(prefix));
    let numbers = lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
    numbers.reduce(u64::saturating_add).map(|kibibytes| kibibytes.saturating_mul(1024))
}

impl Usage {
    /// From the text of `/proc/PID/status`. `None` if the process has ended, or this is not Linux.
    pub fn from_status(status: &str) -> Option<Self> {
        let rss_bytes = bytes_in(status, "VmRSS:")?;
        Some(Self {
            rss_bytes,
            peak_rss_bytes: bytes_in(status, "VmHWM:"),
            mapped_bytes: bytes_in(status, "RssAnon:").map(|own| rss_bytes.saturating_sub(own)),
            swap_bytes: bytes_in(status, "VmSwap:"),
        })
    }

    /// Reads only RSS. It works on any system, at the cost of starting a program.
    pub fn from_ps(process: u32) -> Option<Self> {
        system::resident_bytes(process).map(|rss_bytes| Self { rss_bytes, ..Self::default() })
    }

    /// The memory that the process itself needs. What was swapped out counts. Mapped files do not,
    /// since the system can drop them.
    pub fn own_bytes(self) -> u64 {
        self.rss_bytes - self.mapped_bytes.unwrap_or(0) + self.swap_bytes.unwrap_or(0)
    }
}

impl Sharing {
    /// The kernel walks the process's page tables for this, which takes some milliseconds.
    pub fn of(process: u32) -> Option<Self> {
        let text = system::read_proc(process, "smaps_rollup");
        Some(Self {
            pss_bytes: bytes_in(&text, "Pss:")?,
            private_bytes: bytes_in(&text, "Private_")?,
            huge_page_bytes: bytes_in(&text, "AnonHugePages:").unwrap_or(0),
        })
    }
}
