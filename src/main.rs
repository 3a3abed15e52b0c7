use std::process::ExitCode;

fn main() -> ExitCode {
    heapscope::run(std::env::args_os())
}
