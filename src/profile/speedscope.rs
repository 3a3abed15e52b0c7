//! Reads speedscope's own format. A file has a profile for each thread, which is either a list of
//! stacks with weights ("sampled") or of frames that open and close ("evented").

use std::fmt;
use std::io::Read;

use serde::de::{self, DeserializeSeed, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::builder::{Builder, read_json, whole};
use super::model::{Lines, Problem, Profile, Weight};
use super::stacks::{FrameId, NodeId, Stacks};

/// The distinct beginnings of stacks in one of a file's profiles. Each takes about 150 bytes until it is read.
const MAX_NODES: usize = 10_000_000;

#[derive(Deserialize)]
struct Document {
    shared: Shared,
    profiles: Vec<Thread>,
    exporter: Option<String>,
    /// Ours, since the format has no place for how samples were taken.
    #[serde(default)]
    sampling: Sampling,
}

#[derive(Default, Deserialize)]
struct Sampling {
    mode: Option<String>,
    interval: Option<u64>,
    sample_nanos: Option<f64>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize)]
struct Thread {
    #[serde(default)]
    name: String,
    unit: String,
    samples: Option<Samples>,
    #[serde(default)]
    weights: Vec<f64>,
    events: Option<Vec<Event>>,
}

/// Stacks of the file's frame numbers. They go into a tree as they are read, since most repeat.
#[derive(Default)]
struct Samples {
    stacks: Stacks<u32>,
    /// The stack of each sample.
    nodes: Vec<NodeId>,
}

/// Reads one stack, outermost frame first, into that tree.
struct StackInto<'a>(&'a mut Stacks<u32>);

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Samples {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of stacks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(node) = list.next_element_seed(StackInto(&mut self.stacks))? {
            self.nodes.push(node);
        }
        Ok(self)
    }
}

impl<'de> DeserializeSeed<'de> for StackInto<'_> {
    type Value = NodeId;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<NodeId, D::Error> {
        input.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for StackInto<'_> {
    type Value = NodeId;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of frame numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut frames: A) -> Result<NodeId, A::Error> {
        let mut node = Stacks::<u32>::EMPTY;
        while let Some(frame) = frames.next_element()? {
            node = self.0.child(node, frame);
            if self.0.nodes.len() > MAX_NODES {
                return Err(de::Error::custom("its stacks differ in over 10 million frames"));
            }
        }
        Ok(node)
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub fn read(stream: &mut dyn Read, mut builder: Builder) -> Result<Profile, Problem> {
    let Document { shared, profiles, exporter, sampling } = read_json(stream, "a speedscope file")?;
    // rbspy writes a frame for each line that was running. For the others it is the method's first.
    let has_running_lines = exporter.is_some_and(|name| name.starts_with("rbspy"));
    let steps = Vec::from_iter(shared.frames.iter().map(|Frame { name, file, line }| {
        let (start, running) = if has_running_lines { (None, *line) } else { (*line, None) };
        (builder.frame(name, file.as_deref().unwrap_or_default(), start), running.unwrap_or(0))
    }));
    let weight =
        profiles.first().map_or(Ok(Weight::Samples), |it| Ok::<_, Problem>(it.unit()?.0))?;
    for (number, thread) in (1..).zip(&profiles) {
        let (own_weight, scale) = thread.unit()?;
        if own_weight != weight {
            return Err("its profiles have units that cannot be added; export one at a time".into());
        }
        builder.enter_thread(&thread.name);
        match (&thread.samples, &thread.events) {
            (Some(stacks), _) => add_samples(&mut builder, &steps, stacks, &thread.weights, scale),
            (None, Some(events)) => add_events(&mut builder, &steps, events, scale),
            (None, None) => Err("there are neither `samples` nor `events`; is it whole?".into()),
        }
        .map_err(|problem| format!("in profile {number}, {problem}"))?;
    }
    let Sampling { mode, interval, sample_nanos } = sampling;
    Ok(Profile { weight, mode, interval, sample_nanos, ..builder.finish()? })
}

impl Thread {
    /// What its weights count, and how many of that one of them is.
    fn unit(&self) -> Result<(Weight, f64), Problem> {
        Weight::of_unit(&self.unit)
            .ok_or_else(|| format!("{:?} is no unit of speedscope's; what wrote it?", self.unit))
    }
}

fn step(builder: &mut Builder, steps: &[(FrameId, i64)], frame: u32) -> (FrameId, i64) {
    steps.get(frame as usize).copied().unwrap_or_else(|| builder.lacking_step())
}

fn add_samples(
    builder: &mut Builder,
    steps: &[(FrameId, i64)],
    samples: &Samples,
    weights: &[f64],
    scale: f64,
) -> Result<(), Problem> {
    if samples.nodes.len() != weights.len() {
        return Err("`samples` and `weights` differ in length; was the file edited?".into());
    }
    // Rounding the running sum keeps the total right where each weight is a fraction.
    let (mut sum, mut added) = (0.0, 0);
    let mut places = vec![Lines::EMPTY];
    for node in &samples.stacks.nodes[1..] {
        let step = step(builder, steps, node.step);
        places.push(builder.lines.child(places[node.parent as usize], step));
    }
    for (&node, weight) in samples.nodes.iter().zip(weights) {
        let node = places[node as usize];
        whole(*weight)?;
        sum += weight * scale;
        builder.add(node, whole(sum)? - added, None);
        added = whole(sum)?;
    }
    Ok(())
}

/// The time between two events goes to the stack that was open. Time with none open is no work.
fn add_events(
    builder: &mut Builder,
    steps: &[(FrameId, i64)],
    events: &[Event],
    scale: f64,
) -> Result<(), Problem> {
    let (start, mut node, mut added) = (events.first().map_or(0.0, |it| it.at), Lines::EMPTY, 0);
    for (number, event) in (1..).zip(events) {
        let elapsed = whole((event.at - start) * scale).ok().filter(|&it| it >= added);
        let elapsed = elapsed
            .ok_or_else(|| format!("event {number} goes back in time; was the file edited?"))?;
        if node != Lines::EMPTY && elapsed > added {
            builder.add(node, elapsed - added, None);
        }
        added = elapsed;
        let step = step(builder, steps, event.frame);
        node = match event.kind {
            EventKind::Open => builder.lines.child(node, step),
            EventKind::Close if node != Lines::EMPTY && builder.lines.node(node).step == step => {
                builder.lines.node(node).parent
            }
            EventKind::Close => {
                return Err(format!(
                    "event {number} closes a frame that is not the last opened; was the file edited?"
                ));
            }
        };
    }
    Ok(())
}
