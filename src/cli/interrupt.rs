//! Ctrl-C and `kill` must not leave half a file behind.

use std::sync::Once;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::atomic_file;

/// From now on those signals first remove unfinished files. A write past `ulimit -f` fails as a
/// full disk does, instead of ending the process.
pub fn clean_up_on_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let Ok(mut signals) = Signals::new([SIGINT, SIGTERM, SIGXFSZ]) else { return };
        std::thread::spawn(move || {
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                atomic_file::abandon_all(|| _ = emulate_default_handler(signal));
            }
        });
    });
}
