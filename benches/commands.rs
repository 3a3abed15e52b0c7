//! Times whole commands on a dump tiled from a fixture, on one thread and on all.
//! `benches/compare` measures the standard dump beside other tools.

use std::path::Path;
use std::process::ExitCode;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

const COPIES: usize = 16;

const COMMANDS: [&[&str]; 5] = [
    &["generations"],
    &["top", "--by", "site"],
    &["top", "--by", "string"],
    &["top", "--by", "class", "--retained"],
    &["leaks", "--gen", "18"],
];

/// Copies of one heap at different addresses, with all roots first.
fn tiled_dump() -> String {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/shop/dump.json.zst");
    let bytes = zstd::decode_all(std::fs::File::open(fixture).expect("the fixture exists"));
    let dump =
        String::from_utf8(bytes.expect("the fixture is zstd")).expect("the fixture is UTF-8");
    let copies: Vec<String> =
        (0..COPIES).map(|copy| dump.replace("\"0x7", &format!("\"0x{copy:x}"))).collect();
    let lines = copies.iter().flat_map(|copy| copy.split_inclusive('\n'));
    let (roots, objects): (String, String) =
        lines.partition(|line| line.starts_with("{\"type\":\"ROOT\""));
    roots + &objects
}

fn commands(criterion: &mut Criterion) {
    let (file, dump) = (tempfile::NamedTempFile::new().expect("a temporary file"), tiled_dump());
    std::fs::write(&file, &dump).expect("room for the dump");
    let path = file.path().to_string_lossy();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut group = criterion.benchmark_group("dump");
    group.throughput(Throughput::Bytes(dump.len() as u64)).sample_size(20);
    for command in COMMANDS {
        for threads in std::collections::BTreeSet::from([1, cores]).iter().map(usize::to_string) {
            let line =
                [&["heapscope"], command, &[&path, "--threads", &threads, "-o", "/dev/null"]]
                    .concat();
            group.bench_function(BenchmarkId::new(command.join(" "), &threads), |bencher| {
                bencher.iter(|| assert_eq!(heapscope::run(&line), ExitCode::SUCCESS));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, commands);
criterion_main!(benches);
