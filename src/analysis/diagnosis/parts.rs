//! Divides a process's RSS into parts that add up to it: live objects, free memory, C memory and so
//! on. The report shows them as "where RSS is", and the rules compare them from dump to dump.

use crate::memory_log::Sample;
use crate::recording::Account;
use crate::util::order::Ordered;

/// The size of Ruby's smallest slot. It turns a count of objects into a least number of bytes.
pub const SLOT_BYTES: u64 = 40;
/// The bytes that allocation tracing takes from malloc for each object, in addition to its table.
const TRACER_BYTES_AN_OBJECT: u64 = 64;

/// What a part of RSS is used for. Reports list the parts in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Live objects, with all the memory that Ruby knows they own.
    RubyLive,
    /// The empty slots in Ruby's pages.
    RubyFreeSlots,
    /// Memory that is free in malloc, but was not given back to the system.
    MallocFree,
    /// Memory in use in malloc that Ruby does not account for, as that of C libraries.
    Native,
    /// YJIT's code and data.
    Jit,
    /// The unused remainder of transparent huge pages, of which only small pieces were touched.
    HugePages,
    /// What Ruby's allocation tracing takes.
    Tracer,
    /// Mapped files, such as shared libraries.
    Files,
    /// All the rest: stacks, growth since the last dump, and whatever the input does not measure.
    Other,
}

/// The bytes of each part, in the order of [`Part`]. Parts that are empty or unknown are left out.
#[derive(Clone, Debug, Default)]
pub struct Parts(pub Vec<(Part, u64)>);

/// What a recording knows of a process's memory beyond one sample of its log.
#[derive(Clone, Copy, Default)]
pub struct Measured<'a> {
    /// What Ruby and malloc reported of their memory at a dump.
    pub account: Option<&'a Account>,
    /// The number of live objects at that dump.
    pub live_slots: u64,
    /// The size of the allocation tracer's table in the last dump, or 0 without tracing.
    pub tracer_table_bytes: u64,
    /// The bytes of the live objects in the last dump. It is used only if there is no account.
    pub live_bytes: Option<u64>,
    /// The most that the process has had in huge pages so far. The present amount would be too low:
    /// the fork for a dump splits huge pages up, and they stay in memory as small ones.
    pub most_huge_page_bytes: u64,
    /// Whether Ruby takes the pages for its slots from malloc, as it does before 3.1.
    pub are_pages_from_malloc: bool,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::RubyLive => "ruby_live",
            Self::RubyFreeSlots => "ruby_free_slots",
            Self::MallocFree => "malloc_free",
            Self::Native => "native",
            Self::Jit => "jit",
            Self::HugePages => "huge_pages",
            Self::Tracer => "tracer",
            Self::Files => "files",
            Self::Other => "other",
        }
    }
}

impl Parts {
    /// Divides the RSS of the sample `last`.
    ///
    /// The measured sizes can include memory that is not resident, and so add up to more than RSS.
    /// The most reliable are therefore taken first, and no part gets more than is left.
    pub fn of(last: &Sample, measured: &Measured<'_>) -> Self {
        let (mut parts, mut left) = (Self::default(), last.rss_bytes.unwrap_or(0));
        for (part, measured_bytes) in
            measured_sizes(last, measured).into_iter().chain([(Part::Other, u64::MAX)])
        {
            let bytes = measured_bytes.min(left);
            left -= bytes;
            match parts.0.iter_mut().find(|it| it.0 == part) {
                Some(known) => known.1 += bytes,
                None => parts.0.extend((bytes > 0).then_some((part, bytes))),
            }
        }
        parts.0.order_by_key(|it| it.0 as u8);
        parts
    }

    /// Whether malloc said how much it has in use or free.
    pub fn knows_malloc(&self) -> bool {
        self.bytes(&[Part::MallocFree, Part::Native]) > 0
    }

    /// Moves the parts that depend on malloc's figures into `Other`, so that these parts can be
    /// compared with those of a process whose malloc could not be asked.
    pub fn without_malloc(mut self) -> Self {
        let unknown = [Part::MallocFree, Part::Native, Part::HugePages, Part::Other];
        let bytes = self.bytes(&unknown);
        self.0.retain(|it| !unknown.contains(&it.0));
        self.0.extend((bytes > 0).then_some((Part::Other, bytes)));
        self
    }

    /// The sum of the `wanted` parts.
    pub fn bytes(&self, wanted: &[Part]) -> u64 {
        self.0.iter().filter(|it| wanted.contains(&it.0)).map(|it| it.1).sum()
    }
}

/// The measured size of each part, the most reliable first. A part can occur twice.
fn measured_sizes(last: &Sample, measured: &Measured<'_>) -> Vec<(Part, u64)> {
    let table = measured.tracer_table_bytes;
    let per_object = if table > 0 { TRACER_BYTES_AN_OBJECT } else { 0 };
    let tracer = table.saturating_add(per_object.saturating_mul(measured.live_slots));
    let Some(account) = measured.account else {
        let in_bytes = |slots: Option<u64>| slots.unwrap_or(0).saturating_mul(SLOT_BYTES);
        let live = measured.live_bytes.unwrap_or(in_bytes(last.live_slots));
        return vec![
            (Part::Files, last.mapped_bytes),
            (Part::RubyFreeSlots, in_bytes(last.free_slots)),
            (Part::Jit, last.jit_bytes),
            (Part::Tracer, tracer),
            (Part::RubyLive, live),
        ];
    };
    let live = account.object_bytes.saturating_sub(table);
    let trimmed = account.trimmed_bytes.unwrap_or(0);
    let free = account.arena_free_bytes.iter().fold(0u64, |sum, it| sum.saturating_add(*it));
    let outside_malloc = if measured.are_pages_from_malloc { 0 } else { account.page_bytes };
    // The share of malloc's memory in use that belongs to Ruby, and so is not `Native`.
    let rubys_in_malloc = live
        .saturating_add(account.free_slot_bytes)
        .saturating_add(tracer)
        .saturating_sub(outside_malloc);
    vec![
        (Part::Files, last.mapped_bytes),
        (Part::MallocFree, trimmed),
        (Part::RubyFreeSlots, account.free_slot_bytes),
        (Part::Jit, last.jit_bytes),
        (Part::Tracer, tracer),
        (Part::RubyLive, live),
        (Part::Native, account.malloc_bytes.saturating_sub(free).saturating_sub(rubys_in_malloc)),
        // Free chunks that malloc could not give back, since they share their pages with used ones.
        (Part::MallocFree, free.saturating_sub(trimmed)),
        (Part::HugePages, account.trimmed_bytes.map_or(0, |_| measured.most_huge_page_bytes)),
    ]
}
