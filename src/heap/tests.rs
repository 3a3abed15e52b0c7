//! The clever graph code against the obvious.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{Heap, LoadOptions, Reach, Retention};
use crate::testing::{DumpBuilder, Made, fixture_bytes, piped, seeded};

#[derive(Debug, Clone)]
struct RandomGraph {
    /// Each node's class and references. Numbers past the last node dangle.
    nodes: Vec<(Option<usize>, Vec<usize>)>,
    roots: Vec<usize>,
}

fn random_graph() -> impl Strategy<Value = RandomGraph> {
    (2..60usize, 1..5usize).prop_flat_map(|(size, fan)| {
        let node =
            (prop::option::weighted(0.3, 0..size + 2), prop::collection::vec(0..size + 2, 0..=fan));
        let parts = (prop::collection::vec(node, size), prop::collection::vec(0..size, 1..4));
        parts.prop_map(|(nodes, roots)| RandomGraph { nodes, roots })
    })
}

impl RandomGraph {
    fn bytes(node: usize) -> u64 {
        40 + (node * node) as u64
    }

    fn load(&self) -> Heap {
        let mut dump = DumpBuilder::default();
        for (node, (class, references)) in self.nodes.iter().enumerate() {
            let class = class
                .map(|class| format!("\"class\":\"{}\"", Made(class).address()))
                .unwrap_or_default();
            dump.add(
                "OBJECT",
                &class,
                Self::bytes(node),
                &references.iter().copied().map(Made).collect::<Vec<_>>(),
            );
        }
        self.roots.iter().for_each(|&root| dump.root("vm", Made(root)));
        dump.load()
    }

    fn alive_without(&self, removed: Option<usize>) -> BTreeSet<usize> {
        let (mut alive, mut pending) = (BTreeSet::new(), self.roots.clone());
        while let Some(node) = pending.pop() {
            if node < self.nodes.len() && Some(node) != removed && alive.insert(node) {
                pending.extend(self.nodes[node].1.iter().chain(&self.nodes[node].0));
            }
        }
        alive
    }

    fn freed_with(&self, node: usize) -> BTreeSet<usize> {
        &self.alive_without(None) - &self.alive_without(Some(node))
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn dominators_and_retained_sizes_equal_brute_force(graph in random_graph()) {
        let heap = graph.load();
        let reach = Reach::new(&heap).unwrap();
        let retention = Retention::new(&reach);
        let nodes = 0..graph.nodes.len();
        let freed: Vec<BTreeSet<usize>> = nodes.clone().map(|node| graph.freed_with(node)).collect();
        let bytes = |set: &BTreeSet<usize>| set.iter().copied().map(RandomGraph::bytes).sum::<u64>();
        for node in nodes.clone() {
            let object = Made(node).id(&heap);
            prop_assert_eq!(reach.is_live(object), !freed[node].is_empty());
            prop_assert_eq!(retention.retained(object).bytes, bytes(&freed[node]));
            let above = nodes.clone().filter(|&other| other != node && freed[other].contains(&node));
            let nearest = above.min_by_key(|&other| freed[other].len());
            prop_assert_eq!(retention.dominator(object), nearest.map(|other| Made(other).id(&heap)));
            if let Some(parent) = reach.parent(object) {
                prop_assert!(heap.edges(parent).any(|target| target == object));
            }
        }
        let in_group = |node: &usize| node.is_multiple_of(3);
        let union: BTreeSet<usize> = nodes.clone().filter(in_group).flat_map(|node| freed[node].clone()).collect();
        let members: Vec<_> = nodes.filter(in_group).map(|node| Made(node).id(&heap)).collect();
        prop_assert_eq!(retention.by_group(1, |object| members.contains(&object).then_some(0))[0].bytes, bytes(&union));
        prop_assert_eq!(retention.retained_together(members.into_iter()).bytes, bytes(&union));
    }
}

#[test]
fn the_c_stack_and_caches_explain_only_what_nothing_else_does() {
    let mut dump = DumpBuilder::default();
    let [held, cached_only, stacked_only] = [100, 200, 400].map(|bytes| dump.object(bytes, &[]));
    dump.link(stacked_only, held);
    let far = dump.object(40, &[held]);
    let holder = dump.object(40, &[far]);
    let cache = dump.add("IMEMO", r#""imemo_type":"constcache""#, 40, &[held, cached_only]);
    for (root, object) in [
        ("machine_context", held),
        ("machine_context", stacked_only),
        ("vm", cache),
        ("vm", holder),
    ] {
        dump.root(root, object);
    }
    let heap = dump.load();
    let reach = Reach::new(&heap).unwrap();
    let retention = Retention::new(&reach);
    let retained =
        [holder, cache, stacked_only].map(|made| retention.retained(made.id(&heap)).bytes);
    assert_eq!(retained, [180, 240, 400]);
    assert_eq!(reach.parent(held.id(&heap)), Some(far.id(&heap)));
    assert_eq!(reach.root_name(stacked_only.id(&heap)), Some("machine_context"));
}

#[test]
fn the_class_word_of_an_imemo_is_no_edge() {
    let mut dump = DumpBuilder::default();
    let class = dump.class("Gone", &[]);
    let imemo = dump.add("IMEMO", &format!("\"class\":\"{}\"", class.address()), 40, &[]);
    dump.root("vm", imemo);
    let heap = dump.load();
    assert!(!Reach::new(&heap).unwrap().is_live(class.id(&heap)));
}

/// Deep enough to overflow a stack, and to take hours if any step were quadratic.
#[test]
fn a_long_chain_whose_links_hold_shared_objects_is_no_trouble() {
    const LINKS: u64 = 100_000;
    let mut dump = DumpBuilder::default();
    let (mut head, index) = (dump.object(40, &[]), dump.object(40, &[]));
    for _ in 0..LINKS {
        let payload = dump.object(1000, &[]);
        dump.link(index, payload);
        head = dump.object(40, &[head, payload]);
    }
    let top = dump.object(40, &[head, index]);
    dump.root("vm", top);
    let heap = dump.load();
    let retention = Retention::new(&Reach::new(&heap).unwrap());
    assert_eq!(retention.retained(head.id(&heap)).bytes, 40 * (LINKS + 1));
    assert_eq!(retention.children(top.id(&heap)).count() as u64, LINKS + 2);
}

#[test]
fn a_size_beyond_32_bits_is_kept_whole() {
    let mut dump = DumpBuilder::default();
    let huge = dump.object(6_000_000_000, &[]);
    let heap = dump.load();
    assert_eq!(heap.bytes(huge.id(&heap)), 6_000_000_000);
}

#[test]
fn the_version_is_told_by_its_keys_when_the_description_is_gone() {
    let cases = [
        ("2.3.3", (2, 1)),
        ("2.7.2", (2, 5)),
        ("3.1.2", (3, 1)),
        ("3.2.2", (3, 2)),
        ("3.3.6", (3, 3)),
        ("3.4.8", (3, 4)),
        ("4.0.6", (4, 0)),
    ];
    for (version, oldest) in cases {
        let dump =
            String::from_utf8(fixture_bytes(&format!("rubies/ruby-{version}.json.zst"))).unwrap();
        let load = |dump: String| Heap::load(piped(dump), LoadOptions::default()).unwrap().ruby;
        assert_eq!(load(dump.replace("\"ruby ", "\"")).at_least(), oldest, "{version}");
        assert_eq!(load(dump).number(), Some(version));
    }
}
