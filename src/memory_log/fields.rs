//! What the name of a key or a column means, and what a value with a unit is worth.

use super::{LogOptions, Sample};

pub type Setter = fn(&mut Sample, u64);

const RESIDENT: &str = "rss vmrss resident res rsz";
const MEMORY: &str = "memory mem ram pss working";
const CHANGES: &str = "delta diff difference change changes growth increase gain rate deriv Δ";
/// With one of these, a name is of something other than what the process holds.
const OTHER_THINGS: &str = "limit quota threshold free available cache cached virtual vsz vsize vms % percent \
    pct percentage utilization pgpgin pgpgout before request requests rpm rps cpu load latency duration \
    ms count slots objects allocated allocations malloc threads jobs errors status id uid ppid";
const TIME: &str = "time timestamp ts date datetime epoch t at elapsed uptime seconds secs minute minutes \
    hour hours day zeit zeitstempel datum uhrzeit heure fecha";
const PLACES: &str = "source instance pod host hostname dyno container server";
const WORKERS: &str = "worker process proc series";

/// Kinds of memory, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Resident,
    Other,
    Peak,
}

/// The parts of a process's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Place,
    Worker,
    Pid,
}

#[derive(Clone, Copy)]
pub enum Field {
    Counter(Setter),
    /// With the bytes in its unit, if the name has one.
    Memory(Measure, Option<u64>),
    Swap(Option<u64>),
    Change,
    /// With the seconds in its unit.
    Time(f64),
    Label(Label),
    Unrelated,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub number: f64,
    pub unit_bytes: Option<u64>,
}

/// How to store a key of `GC.stat` in any version of Ruby, or one that a recording has beside those.
pub fn setter(key: &str) -> Option<Setter> {
    Some(match key {
        "count" | "gc_count" => |sample, value| sample.collections = Some(value),
        "major_gc_count" => |sample, value| sample.major_collections = Some(value),
        "forced_gc_count" => |sample, value| sample.forced_collections = Some(value),
        "heap_live_slots" | "heap_live_slot" | "heap_live_num" | "live_slots" => {
            |sample, value| sample.live_slots = Some(value)
        }
        "heap_free_slots" | "heap_free_slot" | "heap_free_num" | "free_slots" => {
            |sample, value| sample.free_slots = Some(value)
        }
        "heap_marked_slots" => {
            |sample, value| sample.marked_slots = Some(value).filter(|&marked| marked > 0)
        }
        "time_ms" => |sample, value| sample.seconds = Some(value as f64 / 1e3),
        "dump" => |sample, value| sample.dump = Some(value),
        "work" => |sample, value| sample.work = Some(value),
        "peak_rss_bytes" => |sample, value| sample.peak_rss_bytes = Some(value),
        "mapped_bytes" => |sample, value| sample.mapped_bytes = value,
        "pss_bytes" => |sample, value| sample.pss_bytes = value,
        "private_bytes" => |sample, value| sample.private_bytes = value,
        "loaded_files" => |sample, value| sample.loaded_files = value,
        _ => return None,
    })
}

/// `rssMb`, `RSS (MB)` and `rss_mb` are all `rss` and `mb`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (at, letter) in name.char_indices() {
        let follows_word =
            name[..at].chars().rev().take(2).filter(|it| it.is_lowercase()).count() == 2;
        if letter == '%' || (letter.is_uppercase() && follows_word) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() || letter == '%' { letter } else { ' ' });
        spaced.extend((letter == '%').then_some(' '));
    }
    spaced.replace('Δ', " delta ").split_whitespace().map(str::to_lowercase).collect()
}

/// Tools that measure memory mean powers of 1,024, however they spell them.
pub fn unit_bytes(word: &str) -> Option<u64> {
    const UNITS: [&[&str]; 4] = [
        &["b", "byte", "bytes"],
        &["k", "kb", "ki", "kib", "kbytes", "kilobytes"],
        &["m", "mb", "mi", "mib", "mbytes", "megabytes"],
        &["g", "gb", "gi", "gib", "gigabytes"],
    ];
    let power =
        UNITS.iter().position(|it| it.iter().any(|unit| unit.eq_ignore_ascii_case(word)))?;
    Some(1 << (10 * power))
}

/// The unit that a name ends in, or else has anywhere.
pub fn unit_in(name: &str) -> Option<u64> {
    words(name).iter().rev().filter(|it| it.len() > 1).find_map(|it| unit_bytes(it))
}

impl Field {
    pub fn of(name: &str, options: &LogOptions) -> Self {
        if options.columns.iter().any(|it| it.trim().eq_ignore_ascii_case(name.trim())) {
            return Self::Memory(Measure::Resident, unit_in(name));
        }
        // Labels in braces, as in `rss{job="cpu"}`, say whose it is and not what.
        match Self::by_words(name.split('{').find(|it| !it.is_empty()).unwrap_or(name)) {
            Self::Memory(..) if !options.columns.is_empty() => Self::Unrelated,
            field => field,
        }
    }

    fn by_words(name: &str) -> Self {
        let words = words(name);
        let has = |list: &str| list.split(' ').any(|it| words.iter().any(|word| word == it));
        let is =
            |list: &str| list.split(' ').any(|it| words.first().is_some_and(|word| word == it));
        let is_label =
            |list: &str| is(list) && words[1..].iter().all(|it| it == "name" || it == "id");
        if let Some(set) =
            setter(&words.join("_")).or_else(|| setter(words.join("_").strip_prefix("gc_")?))
        {
            return Self::Counter(set);
        }
        let is_memory = has(RESIDENT) || has(MEMORY);
        match () {
            () if has("swap vmswap") => Self::Swap(unit_in(name)),
            () if is_memory && has(CHANGES) => Self::Change,
            () if is_memory && has(OTHER_THINGS) => Self::Unrelated,
            () if has("maxrss vmhwm") || (is_memory && has("peak hwm")) => {
                Self::Memory(Measure::Peak, unit_in(name))
            }
            () if has(RESIDENT) => Self::Memory(Measure::Resident, unit_in(name)),
            () if is_memory => Self::Memory(Measure::Other, unit_in(name)),
            () if is(TIME) || has("timestamp unix") => Self::Time(unit_seconds(&words)),
            () if is_label("pid") || words == ["process", "id"] => Self::Label(Label::Pid),
            () if is_label(PLACES) => Self::Label(Label::Place),
            () if is_label(WORKERS) => Self::Label(Label::Worker),
            () if has(CHANGES) => Self::Change,
            () if has(OTHER_THINGS) => Self::Unrelated,
            () => Self::Unknown,
        }
    }
}

fn unit_seconds(words: &[String]) -> f64 {
    let unit = |word: &String| match word.as_str() {
        "ms" | "millis" => Some(1e-3),
        "min" | "minute" | "minutes" => Some(60.0),
        "h" | "hour" | "hours" => Some(3_600.0),
        "day" | "days" => Some(86_400.0),
        _ => None,
    };
    words.iter().find_map(unit).unwrap_or(1.0)
}

impl Quantity {
    /// The number that `text` begins with and its unit, as in `412.5 MB`, and the text after those.
    pub fn at_start(text: &str) -> Option<(Self, &str)> {
        let bytes = text.as_bytes();
        let is_exponent =
            |at: usize| matches!(bytes[at..], [b'e' | b'E', b'+' | b'-' | b'0'..=b'9', ..]);
        let is_numeral = |at: usize| match bytes[at] {
            b'0'..=b'9' | b'.' => true,
            b'+' | b'-' => at == 0 || is_exponent(at - 1),
            _ => is_exponent(at),
        };
        let end = (0..bytes.len()).find(|&at| !is_numeral(at)).unwrap_or(bytes.len());
        let number =
            text[..end].trim_end_matches('.').parse::<f64>().ok().filter(|it| it.is_finite())?;
        let after = text[end..].trim_start();
        let (word, rest) =
            after.split_at(after.bytes().take_while(u8::is_ascii_alphabetic).count());
        let unit_bytes = unit_bytes(word).filter(|_| !rest.starts_with(['=', ':', '_']));
        Some((Self { number, unit_bytes }, if unit_bytes.is_some() { rest } else { &text[end..] }))
    }

    pub fn or_in(self, unit_bytes: Option<u64>) -> Self {
        Self { unit_bytes: self.unit_bytes.or(unit_bytes), ..self }
    }

    /// 0 without a unit.
    pub fn bytes(self) -> u64 {
        (self.number * self.unit_bytes.unwrap_or(0) as f64) as u64
    }
}

/// One name from the labels of a sample. A worker can also be the class of a job, so a pid comes first.
pub fn process_name([place, worker, pid]: [&str; 3], name: &mut String) {
    let own = if pid.is_empty() { worker } else { pid };
    name.clear();
    name.extend([place, if place.is_empty() || own.is_empty() { "" } else { " " }, own]);
}
