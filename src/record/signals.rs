//! Passes on the signals that are sent to heapscope, so that the program gets each once and in order.
//!
//! A signal to the whole process group or service has reached the program already, and nothing in it
//! says so. So a shell that only lists the signals that it gets stands by as a witness: what it got
//! too was not for heapscope alone.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::system;

/// About heapscope's own state, and so not for the program.
const OWN: [i32; 4] = [SIGCHLD, SIGPIPE, SIGXCPU, SIGBUS];
/// `timeout` signals its child and then its group, within this time.
const GRACE: Duration = Duration::from_millis(20);
/// Enough for a program to take one signal before the next.
const SPACING: Duration = Duration::from_millis(2);
const WITNESS_PATIENCE: Duration = Duration::from_secs(1);
/// Prints the number of each signal, and a dot for each line that it reads. A signal also ends `read`.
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

/// Returns the moments at which heapscope was asked to stop, as by Ctrl-Z.
pub fn relay_to(child: u32) -> io::Result<Receiver<Instant>> {
    let caught = Vec::from_iter((1..32).filter(|it| !FORBIDDEN.contains(it) && !OWN.contains(it)));
    // First, since until then most signals end heapscope.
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
    /// Signals that the witness got before heapscope noted them, and when it said so.
    unmatched: Vec<(i32, Instant)>,
}

impl Relay {
    fn run(mut self) {
        let mut last_sent: Option<(Instant, Instant)> = None;
        loop {
            if self.waiting.is_empty() {
                let Ok(arrival) = self.arrivals.recv() else { return };
                self.waiting.push_back(arrival);
            }
            let came = self.waiting[0].time;
            // Two of a kind that are sent together count as one, so being late must not close their gap.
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

    /// The witness too counts several of a kind as one, so its word holds for all that are waiting.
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
    fn is_for(&self, child: u32) -> bool {
        // A terminal sends its own to the whole group, but a hang-up to the leader of the session alone.
        let is_sent = self.is_from_process || self.signal == SIGHUP;
        // SIGXFSZ is caught so that a write past `ulimit -f` fails instead of ending heapscope.
        is_sent && self.signal != SIGXFSZ && !(self.is_witnessed && system::is_in_own_group(child))
    }
}

/// Ends by itself when heapscope does, which closes its input.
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
