//! The JSON of `leaks`. `check` gives its suspects in the same form.

use std::collections::BTreeMap;

use super::history::{EarlierRunJson, EndingJson};
use super::parts::{HeldByJson, NamedTallyJson, OmittedJson, PointJson};
use super::parts::{PlaceJson, RetainedJson, SiteJson, TallyJson};
use crate::analysis::leaks::facts::Facts;
use crate::analysis::leaks::follow_up::{next_step, undecided_besides};
use crate::analysis::leaks::{
    BoundedHolder, Explained, Explanation, Finding, HeapGrowth, Leaks, LeftOut, ProcessVerdict,
    Proof, Reason, SiteShare, Standing, Store, Survivors, Suspect,
};
use crate::render::report::View;
use crate::render::reports::leaks::headline;

/// The most sites, and the most classes, that one suspect lists.
const MOST_LISTED: usize = 20;

objects! {
    pub struct LeaksJson<'a>(leaks: &'a Leaks, view: &View) {
        verdict: &'static str = leaks.verdict.name(),
        summary: String = headline(leaks),
        suspects: Vec<SuspectJson<'a>> =
            view.listed(leaks.suspects()).map(SuspectJson::of).collect(),
        undecided: Vec<SuspectJson<'a>> =
            undecided_besides(leaks).iter().map(SuspectJson::of).collect(),
        bounded: Vec<BoundedJson<'a>> = leaks.bounded.iter().map(BoundedJson::of).collect(),
        accumulation_points: Vec<PointJson<'a>> =
            leaks.accumulation.iter().map(PointJson::of).collect(),
        compared: &'a [String] = &leaks.dumps,
        boot_generation: Option<u32> = leaks.generations.map(|(boot, _)| boot),
        last_generation: Option<u32> = leaks.generations.map(|(_, last)| last),
        left_out: LeftOutJson = LeftOutJson::of(&leaks.left_out),
        next: Option<NextJson> = next_step(leaks).map(NextJson::of),
        omitted: OmittedJson = OmittedJson::summing(view.omitted(leaks.suspects()), |it| it.retained),
        reasons: Vec<ReasonJson<'a>> = leaks.reasons.iter().map(ReasonJson::of).collect(),
        processes: Vec<ProcessJson<'a>> = leaks.processes.iter().map(ProcessJson::of).collect(),
        ending: Option<EndingJson> = leaks.ended.as_ref().and_then(EndingJson::if_ended),
        earlier_runs: Vec<EarlierRunJson<'a>> = leaks.earlier_runs.iter().map(EarlierRunJson::of).collect(),
        growth: Option<GrowthJson> = leaks.heap_growth.map(GrowthJson::of),
        #[serde(skip_serializing_if = "Option::is_none")]
        explanation: Option<ExplanationJson<'a>> = leaks.explanation.as_ref().map(ExplanationJson::of),
    }

    struct ReasonJson<'a>(reason: &'a Reason) {
        code: &'static str = reason.code,
        text: &'a str = &reason.text,
    }

    struct ProcessJson<'a>(process: &'a ProcessVerdict) {
        pid: u32 = process.pid,
        title: &'a str = &process.title,
        verdict: &'static str = process.verdict.name(),
        path: &'a str = &process.path,
    }

    struct GrowthJson(growth: HeapGrowth) {
        live_bytes: i64 = growth.live,
        explained_bytes: i64 = growth.explained,
    }

    struct ExplanationJson<'a>(explanation: &'a Explanation) {
        holders: Vec<ExplainedJson<'a>> = explanation.holders.iter().map(ExplainedJson::of).collect(),
        facts: &'a Facts = &explanation.facts,
    }

    struct ExplainedJson<'a>(explained: &'a Explained) {
        title: &'a str = &explained.title,
        index: usize = explained.index,
        counts: bool = explained.standing == Standing::Counts,
        finding: Option<FindingJson> = explained.finding.map(FindingJson::of),
        rules: BTreeMap<&'static str, Option<FindingJson>> =
            explained.rules.iter().map(|&(rule, it)| (rule, it.map(FindingJson::of))).collect(),
    }

    struct FindingJson(finding: Finding) {
        outlook: &'static str = finding.outlook().name(),
        text: String = finding.sentences().join("; "),
    }

    pub struct SuspectJson<'a>(suspect: &'a Suspect) {
        fingerprint: &'a str = &suspect.fingerprint,
        title: &'a str = &suspect.title,
        #[serde(flatten)] retained: RetainedJson = RetainedJson::of(suspect.retained),
        entries: Option<u64> = suspect.entries,
        holders: u64 = suspect.holders,
        sites: Vec<SiteShareJson<'a>> =
            suspect.sites.iter().take(MOST_LISTED).map(SiteShareJson::of).collect(),
        source_line: Option<&'a str> = suspect.source_line.as_deref(),
        #[serde(flatten)] held_by: HeldByJson<'a> = HeldByJson::of(&suspect.holder),
        also_held_by: Vec<HeldByJson<'a>> =
            suspect.also_held_by.iter().map(HeldByJson::of).collect(),
        classes: Vec<NamedTallyJson<'a>> =
            suspect.classes.iter().take(MOST_LISTED).map(NamedTallyJson::of).collect(),
        example: Option<String> = suspect.example.as_ref().map(|(it, _)| it.address.to_string()),
        survivors: Option<SurvivorsJson> = suspect.survivors.as_ref().map(SurvivorsJson::of),
        sizes: &'a [u64] = &suspect.sizes,
        evidence: &'a [String] = &suspect.evidence,
        stored_class: Option<&'a str> = suspect.stored.as_ref().map(|it| it.class.as_str()),
        stores: Vec<StoreJson<'a>> = suspect.stores.iter().map(StoreJson::of).collect(),
        waits_at: Option<PlaceJson<'a>> = suspect.waits_at.as_ref().map(PlaceJson::of),
        work: Vec<WorkShareJson<'a>> = suspect.work.iter().map(WorkShareJson::of).collect(),
        bytes_per_hour: Option<u64> = suspect.rate.as_ref().map(|it| it.bytes_per_hour),
        bytes_per_unit: Option<u64> =
            suspect.rate.as_ref().and_then(|it| Some(it.bytes_per_unit.as_ref()?.0)),
    }

    struct StoreJson<'a>(store: &'a Store) {
        #[serde(flatten)] place: PlaceJson<'a> = PlaceJson::of(&store.place),
        seen: bool = store.proof != Proof::Read,
        backtrace: Vec<PlaceJson<'a>> = store.backtrace.iter().map(PlaceJson::of).collect(),
        caller: Option<PlaceJson<'a>> = store.caller.as_ref().map(PlaceJson::of),
    }

    struct WorkShareJson<'a>((name, share): &'a (String, f64)) {
        name: &'a str = name,
        share: f64 = *share,
    }

    struct SiteShareJson<'a>(share: &'a SiteShare) {
        name: String = share.site.to_string(),
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(Some(&share.site)),
        #[serde(flatten)] tally: TallyJson = TallyJson::of(share.tally),
        method: Option<&'a str> = share.method.as_deref(),
    }

    struct SurvivorsJson(survivors: &Survivors) {
        first_generation: u32 = survivors.first_generation,
        generations: u32 = survivors.generations,
        occupied: u32 = survivors.occupied,
    }

    struct BoundedJson<'a>(bounded: &'a BoundedHolder) {
        title: &'a str = &bounded.title,
        pattern: &'static str = bounded.bound.name(),
        text: String = bounded.bound.in_words(),
        #[serde(flatten)] retained: RetainedJson = RetainedJson::of(bounded.retained),
        #[serde(flatten)] held_by: HeldByJson<'a> = HeldByJson::of(&bounded.holder),
    }

    struct LeftOutJson(left_out: &LeftOut) {
        boot_bytes: u64 = left_out.boot,
        code_loading_bytes: u64 = left_out.code_loading,
        tracer_bytes: u64 = left_out.tracer,
        garbage_bytes: u64 = left_out.garbage,
    }

    struct NextJson((advice, command): (String, String)) {
        advice: String = advice,
        command: String = command,
    }
}
