//! The fuzz target that `fuzz/run` starts. The variable `PARSER` chooses the parser, since a binary
//! for each would take minutes to link. Its manifest is in `.package/`.
#![no_main]

use std::sync::LazyLock;

use heapscope::fuzzing::{PARSERS, Parser};

static CHOSEN: LazyLock<Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|(known, _)| *known == name).expect("PARSER names a parser").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHOSEN(bytes);
});
