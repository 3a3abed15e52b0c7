//! Reads keys and values as `p`, `pp`, `to_json`, a logger or Heroku writes them: `:count=>5`,
//! `count: 5`, `"rss_kb":5` or `sample#memory_rss=5MB`. One sample can span several lines.

use rustc_hash::FxHashMap;

use super::clock::{self, Clock, EPOCH_LEAST};
use super::collector::Collector;
use super::fields::{self, Field, Label, Measure, Quantity};
use super::{Format, LineReader, Sample};

/// The values can come after any amount of other output, so every log is worth a try.
pub const FORMAT: Format = Format { recognises: |_| true, read: Pairs::read };

const MOST_KEYS: usize = 10_000;
/// A logger's time begins within this many bytes of its line.
const PREFIX_BYTES: usize = 40;

#[derive(Default)]
struct Pairs {
    fields: FxHashMap<Box<str>, Field>,
    clock: Clock,
    open: Open,
    labels: [String; 3],
    name: String,
    /// The first bytes of the line on which the sample began.
    prefix: String,
}

/// The sample that is being read.
#[derive(Default)]
struct Open {
    sample: Sample,
    memory: Option<(Measure, Quantity)>,
    cause: Option<String>,
    major_cause: Option<String>,
    /// How many braces are open.
    depth: usize,
    /// Whether the last brace was a closing one.
    has_closed: bool,
    has_values: bool,
}

impl Pairs {
    fn field(&mut self, key: &str, log: &Collector) -> Field {
        self.fields.get(key).copied().unwrap_or_else(|| {
            if self.fields.len() == MOST_KEYS {
                self.fields.clear();
            }
            *self.fields.entry(key.into()).or_insert(Field::of(key, &log.options))
        })
    }

    /// `value` is the rest of the line.
    fn pair(&mut self, key: &str, value: &str, log: &mut Collector) {
        match self.field(key, log) {
            Field::Counter(set) => match word(value).parse() {
                Ok(count) => {
                    // Without braces, only a second count of collections shows where `pp` began anew.
                    if key == "count"
                        && self.open.depth == 0
                        && self.open.sample.live_slots.and(self.open.sample.collections).is_some()
                    {
                        self.end_sample(log);
                    }
                    set(&mut self.open.sample, count);
                    self.open.has_values = true;
                }
                Err(_) if value.starts_with('-') && key.contains("live") => log.refuse_negative(),
                Err(_) => {}
            },
            Field::Memory(measure, unit) if self.open.memory.is_none_or(|it| measure < it.0) => {
                let quantity = quantity(value).map(|it| (measure, it.or_in(unit)));
                self.open.memory = quantity.or(self.open.memory);
                self.open.has_values |= quantity.is_some();
            }
            Field::Swap(unit) => {
                self.open.sample.swap_bytes = quantity(value).map_or(0, |it| it.or_in(unit).bytes())
            }
            Field::Change if key.contains("rss") || key.contains("mem") => log.note_changes(key),
            Field::Time(unit) => self.time(key, value, unit),
            Field::Label(label) if self.labels[label as usize].is_empty() => {
                let end = value.find(['"', '\\', ' ', ',', '}', '\t']).unwrap_or(value.len());
                self.labels[label as usize].push_str(&value[..end]);
            }
            _ if key == "gc_by" => self.open.cause = Some(word(value).to_owned()),
            _ if key == "major_by" => self.open.major_cause = Some(word(value).to_owned()),
            _ => {}
        }
    }

    fn time(&mut self, key: &str, value: &str, unit_seconds: f64) {
        let number = Quantity::at_start(value).filter(|it| !it.1.starts_with(['-', '/', ':']));
        let sample = &mut self.open.sample;
        match number.map(|it| it.0.number) {
            // In `GC.stat`, this is the time spent collecting.
            Some(number) if key == "time" && number < EPOCH_LEAST => sample.gc_ms = Some(number),
            _ if sample.seconds.is_some() => {}
            Some(number) => sample.seconds = Some(self.clock.of_number(number, unit_seconds)),
            // Heroku's `at=info` is not worth a try in every format.
            None if key == "at" => sample.seconds = clock::iso(value),
            None => sample.seconds = self.clock.of_text(value),
        }
    }

    /// What a logger puts first: a time, and in Ruby's own, `#PID]`.
    fn read_prefix(&mut self) {
        let prefix = self.prefix.as_str();
        if self.open.sample.seconds.is_none() {
            let starts = prefix.match_indices("20").take_while(|it| it.0 < PREFIX_BYTES);
            let text = prefix.trim_start_matches('[');
            let epoch = || word(text).parse().ok().filter(|&it| it >= EPOCH_LEAST);
            self.open.sample.seconds = (starts
                .map(|it| clock::iso(&prefix[it.0..]))
                .find(Option::is_some)
                .flatten())
            .or_else(|| Some(self.clock.of_number(epoch()?, 1.0)))
            .or_else(|| {
                Some(text).filter(|it| has_time_of_day(it)).and_then(|it| self.clock.of_text(it))
            });
        }
        if prefix.get(1..4) == Some(", [") && self.labels[Label::Pid as usize].is_empty() {
            self.labels[Label::Pid as usize].extend(prefix.split_once(" #").map(|it| word(it.1)));
        }
    }

    fn end_sample(&mut self, log: &mut Collector) {
        if self.open.memory.is_some() || self.open.sample.live_slots.is_some() {
            self.read_prefix();
            let Open { mut sample, memory, cause, major_cause, .. } =
                std::mem::take(&mut self.open);
            if sample.live_slots.is_none() {
                (sample.collections, sample.gc_ms) = (None, None);
            }
            fields::process_name(self.labels.each_ref().map(String::as_str), &mut self.name);
            let process = log.process(&self.name);
            if process.samples.last().is_some_and(|last| last.collections < sample.collections) {
                process.note_cause(cause.as_deref(), major_cause.as_deref());
            }
            log.add(&self.name, sample, memory);
        }
        self.open = Open::default();
        self.labels.iter_mut().for_each(String::clear);
    }

    /// Visits the pairs, and ends a sample at each brace that closes it.
    fn scan(&mut self, text: &str, log: &mut Collector) -> usize {
        let (bytes, mut at, mut pairs) = (text.as_bytes(), 0, 0);
        while let Some(&byte) = bytes.get(at) {
            if !byte.is_ascii_alphabetic() {
                self.brace(byte, log);
                at += 1;
                at += bytes[at..]
                    .iter()
                    .take_while(|it| !it.is_ascii() || (byte.is_ascii_digit() && is_word(it)))
                    .count();
                continue;
            }
            let key = word(&text[at..]);
            at += key.len();
            let gap = at + bytes[at..].iter().take_while(|it| b"\"\\' ".contains(it)).count();
            let is_spaced_rss = gap > at && key.eq_ignore_ascii_case("rss");
            if matches!(bytes.get(gap), Some(b':' | b'=')) || is_spaced_rss {
                at = gap + bytes[gap..].iter().take_while(|it| b"=>:\"\\ \t".contains(it)).count();
                self.pair(key, &text[at..], log);
                pairs += 1;
            }
        }
        pairs
    }

    fn brace(&mut self, byte: u8, log: &mut Collector) {
        match byte {
            b'{' => self.open.depth += 1,
            b'}' => self.open.depth = self.open.depth.saturating_sub(1),
            // Between the objects of a JSON array.
            b',' if self.open.depth == 0 && std::mem::take(&mut self.open.has_closed) => {
                self.end_sample(log)
            }
            _ => return,
        }
        self.open.has_closed = byte == b'}';
    }
}

impl LineReader for Pairs {
    fn line(&mut self, text: &str, is_whole: bool, log: &mut Collector) -> bool {
        // A Hash that was broken off must not swallow the next.
        let is_broken_off =
            self.open.depth > 0 && !text.starts_with([' ', '\t']) && text.contains('{');
        if is_broken_off {
            self.end_sample(log);
        }
        if !self.open.has_values && self.open.depth == 0 {
            self.end_sample(log);
            self.prefix.clear();
            self.prefix.push_str(&text[..text.floor_char_boundary(2 * PREFIX_BYTES)]);
        }
        let pairs = self.scan(text, log);
        if !is_whole && self.open.has_values && self.open.depth > 0 {
            self.open = Open::default();
            return false;
        }
        let is_one_counter = pairs == 1 && self.open.memory.is_none() && !self.open.has_closed;
        if self.open.depth == 0 && !is_one_counter {
            self.end_sample(log);
        }
        true
    }

    fn finish(&mut self, log: &mut Collector) {
        self.end_sample(log);
    }
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// The word that `text` begins with.
fn word(text: &str) -> &str {
    &text[..text.bytes().take_while(is_word).count()]
}

fn has_time_of_day(text: &str) -> bool {
    text.as_bytes()
        .windows(3)
        .take(PREFIX_BYTES)
        .any(|it| matches!(it, [b'0'..=b'9', b':', b'0'..=b'9']))
}

/// With commas between thousands too, but not a share such as `12%`.
fn quantity(value: &str) -> Option<Quantity> {
    let (quantity, rest) = Quantity::at_start(value)?;
    match rest.as_bytes() {
        [b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] => {
            Some(Quantity::at_start(&value.replace(',', ""))?.0)
        }
        [b'%', ..] => None,
        _ => Some(quantity),
    }
}
