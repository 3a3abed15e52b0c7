//! What the targets in `fuzz/` do with their bytes: read them, and make every report of whatever
//! was accepted. Built only for the fuzzer and for tests.

use std::io::{Cursor, sink};

use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::leaks::{Leaks, Options, Series};
use crate::analysis::overview::Overview;
use crate::analysis::profile::comparison::{ProfileComparison, Run};
use crate::analysis::profile::flame::{self, FlameOptions, Layout};
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::{ProfileKey, ProfileTop, Rank};
use crate::analysis::trend::Trend;
use crate::graph::Graph;
use crate::heap::{Census, CensusOptions, Heap, LoadOptions, Tally};
use crate::input::{Content, ProfileFormat, Source};
use crate::memory_log::{LogOptions, MemoryLog};
use crate::profile::{self, Choice, Profile, ReadOptions};
use crate::render::export::trend_svg;
use crate::render::export::{callgrind, dot, folded, pprof, speedscope};
use crate::render::reports::browser::{Links, memory_report};
use crate::render::{Format, Report, View};

/// `None` if the input was refused before the last report.
pub type Parser = fn(&[u8]) -> Option<()>;

pub const PARSERS: [(&str, Parser); 10] = [
    ("dump", dump),
    ("marshal", |bytes| profile(bytes, &[ProfileFormat::Marshal])),
    ("profile-json", |bytes| {
        profile(bytes, &[ProfileFormat::Json, ProfileFormat::Page, ProfileFormat::Vernier])
    }),
    ("folded", |bytes| profile(bytes, &[ProfileFormat::Folded])),
    ("gc-log", gc_log),
    ("pprof", |bytes| profile(bytes, &[ProfileFormat::Pprof])),
    ("speedscope", |bytes| profile(bytes, &[ProfileFormat::Speedscope])),
    ("rbspy", |bytes| profile(bytes, &[ProfileFormat::Rbspy])),
    ("cpuprofile", |bytes| profile(bytes, &[ProfileFormat::Chrome])),
    ("frames", frames),
];

fn open(bytes: &[u8]) -> Option<Source> {
    Source::from_stream("fuzzed", Cursor::new(bytes.to_vec())).ok()
}

fn render(report: &impl Report) {
    for format in [Format::Text, Format::Json] {
        crate::render::render(
            report,
            &View { format, limit: None, width: Some(60), colour: false },
            &[],
        );
    }
}

/// Also checks that the streaming reader, in tiny chunks, counts what the loader does.
fn dump(bytes: &[u8]) -> Option<()> {
    let heap = Heap::load(open(bytes)?, LoadOptions { strings: true, ..LoadOptions::default() });
    let options = CensusOptions {
        classes: true,
        full_paths: false,
        by_generation: false,
        admits_generation: &|_| true,
    };
    let census = Census::take(open(bytes)?.with_chunk_bytes(300), &options);
    let (heap, census) = (heap.ok()?, census.expect("what can be loaded can be counted"));
    let loaded: Tally = heap.objects().map(|object| heap.entry(object).tally).sum();
    assert_eq!(loaded, census.entries.iter().map(|entry| entry.tally).sum());

    let graph = Graph::new(heap);
    let leaks = Leaks::of(
        &graph,
        &Series::default(),
        None,
        &Options { min_bytes: 1, explain: Some(String::new()) },
    );
    render(&leaks);
    let overview = Overview::of(&graph, leaks, true);
    memory_report(Some(&overview), None, Links::None);
    Some(())
}

/// A recorded dump, as it is stored.
fn frames(bytes: &[u8]) -> Option<()> {
    Heap::load(open(bytes)?, LoadOptions::default()).ok().map(drop)
}

fn profile(bytes: &[u8], formats: &[ProfileFormat]) -> Option<()> {
    let is_wanted =
        |source: &Source| matches!(source.content(), Content::Profile(it) if formats.contains(&it));
    let options = ReadOptions { timeline: true, lines: true };
    let profiles =
        profile::read(open(bytes).filter(is_wanted)?, options, &Choice::default()).ok()?;
    let profile = Profile::merged(profiles.into_iter().map(Ok), false, false).ok()?;
    render(&ProfileSummary::of(&profile).ok()?);
    for key in [ProfileKey::Method, ProfileKey::Line, ProfileKey::Gem] {
        ProfileTop::of(&profile, key, Rank::Total).iter().for_each(render);
    }
    let runs = [Run::of(&profile), Run::of(&profile)];
    ProfileComparison::of([&runs, &runs]).iter().for_each(render);
    callgrind::write(&profile, &mut sink()).ok()?;
    dot::write(&profile, dot::NODES, &mut sink()).ok()?;
    let timeline = profile.timeline.as_ref().map(|_| Layout::Timeline);
    for layout in [Layout::Merged, Layout::Reversed].into_iter().chain(timeline) {
        let options = FlameOptions { layout, fold_middleware: true, smallest_fraction: None };
        folded::of_flame(&flame::of(profile.clone(), options).ok()?);
    }
    folded::write(&profile, &mut sink()).ok()?;
    speedscope::write(&profile, &mut sink()).ok()?;
    pprof::write(&profile, &mut sink()).ok()
}

fn gc_log(bytes: &[u8]) -> Option<()> {
    let log = MemoryLog::read(
        open(bytes)?,
        &LogOptions::default(),
        crate::analysis::diagnosis::trouble_in,
    )
    .ok()?;
    render(&Diagnosis::of_log(&log));
    let trend = Trend::of_log(&log);
    render(&trend);
    trend_svg::svg(&trend);
    Some(())
}

#[test]
fn whole_inputs_reach_the_last_report() {
    use crate::testing::fixture_bytes;
    let inputs = [
        fixture_bytes("odd/shapes.json"),
        fixture_bytes("profiles/v0.2.28-cpu-raw.dump"),
        fixture_bytes("profiles/odd.json"),
        b"a;b 1\na;c 2\na;b 1\n".to_vec(),
        fixture_bytes("gc-logs/gc_tracer-ruby3.1.tsv"),
        fixture_bytes("profiles/others/rbspy.pprof.gz"),
        fixture_bytes("profiles/others/rbspy.speedscope.json"),
        fixture_bytes("profiles/others/rbspy.raw.gz"),
        fixture_bytes("profiles/others/vernier.cpuprofile"),
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/frames-small")).unwrap(),
    ];
    for ((name, parser), input) in PARSERS.into_iter().zip(inputs) {
        assert_eq!(parser(&input), Some(()), "{name}");
    }
}
