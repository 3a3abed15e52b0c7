//! Ctrl-C, `kill` and a closed terminal must not leave half a file behind.

use std::io::{IsTerminal, stderr};
use std::sync::Once;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::util::atomic_file;

/// From now on those signals first remove unfinished files. A write past `ulimit -f` fails as a
/// full disk does, instead of ending the process.
pub fn clean_up_on_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Under `nohup`, stderr is no terminal, and SIGHUP must stay ignored.
        let hang_up = stderr().is_terminal().then_some(SIGHUP);
        let caught = [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(hang_up);
        let Ok(mut signals) = Signals::new(caught) else { return };
        std::thread::spawn(move || {
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                atomic_file::abandon_all(|| _ = emulate_default_handler(signal));
            }
        });
    });
}
