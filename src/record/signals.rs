//! Passes the signals that are sent to heapscope on to the recorded command, so that it gets each
//! once and in order. `recorder` starts the relay.
//!
//! A signal that was sent to the whole process group or service has reached the command already,
//! and must not be passed on again. But nothing in a signal says how it was sent. So heapscope
//! starts a *witness*: a shell that does nothing but list the signals it gets. If the witness got a
//! signal too, that was not for heapscope alone.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::system;

/// These signals are about heapscope's own state, so they are never passed on.
const OWN: [i32; 4] = [SIGCHLD, SIGPIPE, SIGXCPU, SIGBUS];
/// How long a signal is held back, to see whether the witness gets it too. `timeout` signals its
/// child and then the whole group within this time.
const GRACE: Duration = Duration::from_millis(20);
/// This gap is enough for a program to take one signal before the next arrives.
const SPACING: Duration = Duration::from_millis(2);
const WITNESS_PATIENCE: Duration = Duration::from_secs(1);
/// The witness's script. It prints the number of each signal, and a dot for each line that it
/// reads, which ends an answer. A signal also makes `read` fail, so `woken` tells that from the end
/// of the input.
const WITNESS: &str = r#"for s; do trap "echo $s; woken=1" "$s"; done
while woken=; do if read -r _; then echo .; elif [ -z "$woken" ]; then exit; fi; done"#;

/// A signal that heapscope got, and when.
struct Arrival {
    signal: i32,
    /// False if the terminal or the kernel sent it.
    is_from_process: bool,
    time: Instant,
    /// Whether the witness got it too.
    is_witnessed: bool,
}

/// Starts the threads that pass signals on to `child`. The result receives the time of each signal
/// that asks heapscope to stop, such as Ctrl-Z's.
pub fn relay_to(child: u32) -> io::Result<Receiver<Instant>> {
    let caught = Vec::from_iter((1..32).filter(|it| !FORBIDDEN.contains(it) && !OWN.contains(it)));
    // This comes first, since until then most signals would end heapscope.
    let mut signals = SignalsInfo::<WithOrigin>::new(&caught)?;
    let (stops, stop_receiver) = mpsc::channel();
    let (arrivals, arrival_receiver) = mpsc::channel();
    let relay = Relay {
        child,
        witness: Witness::start(&caught).ok(),
        arrivals: arrival_receiver,
        waiting: VecDeque::new(),
        unmatched: Vec::new(),
    };
    std::thread::Builder::new().spawn(move || relay.run())?;
    // This thread never waits for anything else, so that it notes the signals in their order.
    std::thread::Builder::new().spawn(move || {
        for origin in signals.forever() {
            let (signal, time) = (origin.signal, Instant::now());
            if [SIGTSTP, SIGTTIN, SIGTTOU].contains(&signal) {
                _ = stops.send(time);
            }
            let is_from_process = origin.process.is_some();
            _ = arrivals.send(Arrival { signal, is_from_process, time, is_witnessed: false });
        }
    })?;
    Ok(stop_receiver)
}

/// Passes each signal on [`GRACE`] after it came, which keeps their order and the gaps between them.
struct Relay {
    child: u32,
    witness: Option<Witness>,
    arrivals: Receiver<Arrival>,
    /// Oldest first.
    waiting: VecDeque<Arrival>,
    /// Signals that the witness has reported and heapscope has not noted yet, with the time of the
    /// report.
    unmatched: Vec<(i32, Instant)>,
}

impl Relay {
    fn run(mut self) {
        // When the last signal that was passed on had come, and when it was sent.
        let mut last_sent: Option<(Instant, Instant)> = None;
        loop {
            if self.waiting.is_empty() {
                let Ok(arrival) = self.arrivals.recv() else { return };
                self.waiting.push_back(arrival);
            }
            let came = self.waiting[0].time;
            // The system merges two signals of one kind that arrive together. So if the relay is
            // running late, it must still leave a gap between them.
            let spaced =
                last_sent.map(|(came_before, sent)| sent + (came - came_before).min(SPACING));
            let due = (came + GRACE).max(spaced.unwrap_or(came));
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            self.hear_witness();
            if let Some(arrival) = self.waiting.pop_front().filter(|it| it.is_for(self.child)) {
                system::send_signal(self.child, arrival.signal);
                last_sent = Some((came, Instant::now()));
            }
        }
    }

    /// Marks the waiting signals that the witness got too. It may have got several of one kind as a
    /// single one, so its report counts for all of that kind.
    fn hear_witness(&mut self) {
        let witnessed = self.witness.iter_mut().flat_map(Witness::ask);
        self.unmatched.extend(witnessed.map(|signal| (signal, Instant::now())));
        self.waiting.extend(self.arrivals.try_iter());
        self.unmatched.retain(|(_, heard)| heard.elapsed() < WITNESS_PATIENCE);
        for arrival in &mut self.waiting {
            arrival.is_witnessed |= self.unmatched.iter().any(|it| it.0 == arrival.signal);
        }
        self.unmatched.retain(|(signal, _)| self.waiting.iter().all(|it| it.signal != *signal));
    }
}

impl Arrival {
    /// Whether the signal has to be passed on, because `child` has not got it by itself.
    fn is_for(&self, child: u32) -> bool {
        // A terminal sends its signals to the whole group, except for a hang-up, which goes to the
        // session's leader alone.
        let is_sent = self.is_from_process || self.signal == SIGHUP;
        // SIGXFSZ is caught so that a write past `ulimit -f` fails instead of ending heapscope.
        is_sent && self.signal != SIGXFSZ && !(self.is_witnessed && system::is_in_own_group(child))
    }
}

/// The shell that runs [`WITNESS`]. It ends by itself when heapscope does, since that closes its
/// input.
struct Witness {
    questions: ChildStdin,
    answers: Receiver<String>,
}

impl Witness {
    fn start(signals: &[i32]) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh")
            .args(["-c", WITNESS, "signal-witness"])
            .args(signals.iter().map(i32::to_string))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (questions, output) =
            shell.stdin.take().zip(shell.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, answers) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        })?;
        Ok(Self { questions, answers })
    }

    /// The signals that it has got since it was last asked.
    fn ask(&mut self) -> Vec<i32> {
        let _ = self.questions.write_all(b"\n");
        let lines = std::iter::from_fn(|| self.answers.recv_timeout(WITNESS_PATIENCE).ok());
        lines.map_while(|line| line.parse().ok()).collect()
    }
}
