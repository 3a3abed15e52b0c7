//! Passes on the signals that are sent to heapscope, so that the program gets each once.
//!
//! A signal to the whole process group or service has reached the program already, and nothing in it
//! says so. So a shell that only lists the signals that it gets stands by as a witness: what it got
//! too was not for heapscope alone.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use signal_hook::consts::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;

use super::system;

/// About heapscope's own state, and so not for the program.
const OWN: [i32; 4] = [SIGCHLD, SIGPIPE, SIGXCPU, SIGBUS];
/// `timeout` signals its child and then its group, within this time.
const GRACE: Duration = Duration::from_millis(20);
const WITNESS_PATIENCE: Duration = Duration::from_secs(1);
/// Prints the number of each signal, and a dot for each line that it reads. A signal also ends `read`.
const WITNESS: &str = r#"for s; do trap "echo $s; woken=1" "$s"; done
while woken=; do if read -r _; then echo .; elif [ -z "$woken" ]; then exit; fi; done"#;

/// Returns the moments at which heapscope was asked to stop, as by Ctrl-Z.
pub fn relay_to(child: u32) -> io::Result<Receiver<Instant>> {
    let caught = Vec::from_iter((1..32).filter(|it| !FORBIDDEN.contains(it) && !OWN.contains(it)));
    let mut signals = SignalsInfo::<WithOrigin>::new(&caught)?;
    let (mut witness, (stops, receiver)) = (Witness::start(&caught).ok(), mpsc::channel());
    std::thread::spawn(move || {
        loop {
            let mut arrived = Vec::from_iter(signals.wait());
            std::thread::sleep(GRACE);
            let mut witnessed = Vec::new();
            // Until no signal comes while the witness answers, which it might have left out.
            for _ in 0..5 {
                witnessed.extend(witness.iter_mut().flat_map(Witness::ask));
                let known = arrived.len();
                arrived.extend(signals.pending());
                if arrived.len() == known {
                    break;
                }
            }
            for origin in arrived {
                if [SIGTSTP, SIGTTIN, SIGTTOU].contains(&origin.signal) {
                    let _ = stops.send(Instant::now());
                }
                if is_for_child(&origin, witnessed.contains(&origin.signal), child) {
                    system::send_signal(child, origin.signal);
                }
            }
        }
    });
    Ok(receiver)
}

fn is_for_child(origin: &Origin, is_witnessed: bool, child: u32) -> bool {
    // A terminal sends its own to the whole group, but a hang-up to the leader of the session alone.
    let is_sent = origin.process.is_some() || origin.signal == SIGHUP;
    // SIGXFSZ is caught so that a write past `ulimit -f` fails instead of ending heapscope.
    is_sent && origin.signal != SIGXFSZ && !(is_witnessed && system::is_in_own_group(child))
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
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Ok(Self { questions, answers })
    }

    /// The signals that it has got since it was last asked.
    fn ask(&mut self) -> Vec<i32> {
        let _ = self.questions.write_all(b"\n");
        let lines = std::iter::from_fn(|| self.answers.recv_timeout(WITNESS_PATIENCE).ok());
        lines.map_while(|line| line.parse().ok()).collect()
    }
}
