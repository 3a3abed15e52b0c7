//! Reads pprof's protocol buffer. Each of its samples has a value for each of several sample types,
//! such as a count and a time; one of those becomes the profile's weight.

pub mod messages;

use std::borrow::Cow;
use std::io::Read;

use prost::Message;
use rustc_hash::FxHashMap;

use super::builder::{Builder, whole};
use super::model::{Lines, Problem, Profile, Weight};
use super::stacks::FrameId;
use messages::{Document, Sample, ValueType};

/// Decoded, the file takes many times its size.
const MAX_BYTES: u64 = 128 << 20;
/// Inlined calls and shared names let a small file describe far more than its size.
const MAX_STEPS: usize = 1 << 27;
const MAX_NAME_BYTES: usize = 1 << 30;
const THREAD_LABELS: [&str; 4] = ["thread name", "thread", "thread id", "thread_id"];

/// The frames of each location, outermost first.
type Locations = FxHashMap<u64, Vec<(FrameId, i64)>>;

/// `value` names a sample type.
pub fn read(
    stream: &mut dyn Read,
    mut builder: Builder,
    value: Option<&str>,
) -> Result<Profile, Problem> {
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err("pprof is read up to 128 MiB unpacked; profile for a shorter time".into());
    }
    let document = Document::decode(&bytes[..])
        .map_err(|error| format!("it looks like pprof, but {error}; is the file whole?"))?;
    let column = document.column(value)?;
    let (weight, scale) = document.unit(&document.sample_types[column]);
    let locations = document.add_frames(&mut builder)?;
    let mut steps = 0;
    for sample in &document.samples {
        let value =
            sample.values.get(column).ok_or("a sample lacks a value; is the file whole?")?;
        let mut node = Lines::EMPTY;
        for id in sample.locations.iter().rev() {
            let frames = locations.get(id);
            let frames = frames.map_or_else(|| vec![builder.lacking_step()].into(), Cow::from);
            node = frames.iter().fold(node, |node, &step| builder.lines.child(node, step));
            steps += frames.len();
            if steps > MAX_STEPS {
                return Err("its stacks have over 134 million frames; profile for less time".into());
            }
        }
        if let Some(name) = document.thread(sample) {
            builder.enter_thread(&name);
        }
        builder.add(node, whole(*value as f64 * scale)?, None);
    }
    // Samples with the same stack are usually summed, so their order says nothing.
    let mut profile = Profile { weight, timeline: None, ..builder.finish()? };
    document.describe(column, &mut profile);
    Ok(profile)
}

impl Document {
    fn text(&self, index: u32) -> Cow<'_, str> {
        String::from_utf8_lossy(self.strings.get(index as usize).map_or(&[], Vec::as_slice))
    }

    fn kinds(&self) -> Vec<Cow<'_, str>> {
        const MOST: usize = 64;
        self.sample_types.iter().take(MOST).map(|it| self.text(it.kind)).collect()
    }

    /// The sample type asked for, else the file's default. Without one, a count of samples is
    /// preferred to pprof's rule, the last, since only counts can be tested for a change. Datadog's
    /// files have no such count, and their last type, `timeline`, only marks events for its own viewer.
    fn column(&self, wanted: Option<&str>) -> Result<usize, Problem> {
        let kinds = self.kinds();
        if kinds.is_empty()
            || self.sample_types.iter().any(|it| it.kind as usize >= self.strings.len())
        {
            return Err("it looks like pprof, but lacks its sample types; is it whole?".into());
        }
        let find = |name: &str| kinds.iter().position(|kind| kind == name);
        match wanted {
            Some(name) => find(name)
                .ok_or_else(|| format!("it has no --value {name}, but {}", kinds.join(", "))),
            None => Ok(find(&self.text(self.default_sample_type))
                .or_else(|| ["samples", "cpu-time", "wall-time"].into_iter().find_map(find))
                .or_else(|| kinds.iter().rposition(|kind| kind != "timeline"))
                .unwrap_or(kinds.len() - 1)),
        }
    }

    /// What values of this type count, and how many of that one of them is.
    fn unit(&self, of: &ValueType) -> (Weight, f64) {
        Weight::of_unit(&self.text(of.unit)).unwrap_or((Weight::Samples, 1.0))
    }

    fn add_frames(&self, builder: &mut Builder) -> Result<Locations, Problem> {
        let (mut functions, mut name_bytes) = (FxHashMap::default(), 0);
        for function in &self.functions {
            let (name, path) = (self.text(function.name), self.text(function.file));
            name_bytes += name.len() + path.len();
            if name_bytes > MAX_NAME_BYTES {
                return Err("its functions have over 1 GiB of names; is it damaged?".into());
            }
            if self.strings.len() > function.name as usize {
                let frame = builder.frame(&name, &path, Some(function.start_line));
                functions.insert(function.id, frame);
            }
        }
        let mut locations = Locations::default();
        for location in &self.locations {
            let mut steps = Vec::from_iter(location.lines.iter().rev().map(|it| {
                functions
                    .get(&it.function)
                    .map_or_else(|| builder.lacking_step(), |&id| (id, it.line))
            }));
            if steps.is_empty() {
                steps.push((builder.frame(&format!("{:#x}", location.address), "", None), 0));
            }
            locations.insert(location.id, steps);
        }
        Ok(locations)
    }

    fn thread(&self, sample: &Sample) -> Option<String> {
        const LONGEST_NAME: usize = 200;
        let text = |index: u32| self.strings.get(index as usize).map_or(&[][..], Vec::as_slice);
        let labelled = |key: &&str| sample.labels.iter().find(|it| text(it.key) == key.as_bytes());
        let label = THREAD_LABELS.iter().find_map(labelled)?;
        Some(match text(label.text) {
            [] => label.number.to_string(),
            name => String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]).into_owned(),
        })
    }

    /// Sets the mode and the time of a sample, and offers the other sample types.
    fn describe(&self, column: usize, profile: &mut Profile) {
        let (mut kinds, period) = (self.kinds(), self.period_type.as_ref());
        let kind = kinds.remove(column);
        let period = period.filter(|_| kind == "samples");
        let measured = period.map_or(kind.clone(), |period| self.text(period.kind));
        profile.mode = match &*measured {
            "cpu" | "cpu-time" => Some("cpu"),
            "wall" | "wall-time" => Some("wall"),
            "space" | "inuse_space" | "heap-live-size" | "heap-live-samples" => Some("retained"),
            "objects" | "alloc_objects" | "alloc-samples" => Some("object"),
            _ => None,
        }
        .map(str::to_owned);
        match period.filter(|_| self.period > 0).map(|period| self.unit(period)) {
            Some((Weight::Nanoseconds, scale)) => {
                profile.sample_nanos = Some(self.period as f64 * scale);
            }
            Some((Weight::Samples, _)) => profile.interval = Some(self.period),
            _ => {}
        }
        if !kinds.is_empty() {
            profile.notes.push(format!("this counts {kind}; --value offers {}", kinds.join(", ")));
        }
    }
}
