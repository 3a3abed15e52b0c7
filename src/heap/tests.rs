//! The clever graph code against the obvious.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::{Heap, LoadOptions, ObjectId};
use crate::graph::{Reach, Retention};
use crate::testing::{DumpBuilder, Made, fixture_bytes, piped, seeded};

#[derive(Debug, Clone)]
struct RandomGraph {
    nodes: Vec<RandomNode>,
    roots: Vec<usize>,
    on_the_c_stack: Vec<usize>,
}

/// Numbers past the last node dangle.
#[derive(Debug, Clone)]
struct RandomNode {
    class: Option<usize>,
    references: Vec<usize>,
    is_cache: bool,
}

/// From trees with a few shared leaves to tangles.
fn random_graph() -> impl Strategy<Value = RandomGraph> {
    use prop::{bool::weighted, collection::vec, option};
    (2..60usize, 1..7usize, 0.01..0.7, 0.01..0.9).prop_flat_map(|(size, fan, leaves, classes)| {
        let class = option::weighted(classes, prop_oneof![0..2usize, 0..size + 2]);
        let node = (class, vec(0..size + 2, 0..=fan), weighted(leaves), weighted(0.05)).prop_map(
            |(class, references, is_leaf, is_cache)| RandomNode {
                class: class.filter(|_| !is_cache),
                references: if is_leaf { Vec::new() } else { references },
                is_cache,
            },
        );
        (vec(node, size), vec(0..size, 1..4), vec(0..size, 0..3))
            .prop_map(|(nodes, roots, on_the_c_stack)| RandomGraph { nodes, roots, on_the_c_stack })
    })
}

impl RandomGraph {
    /// Some beyond 16 bits, and some beyond 32.
    fn bytes(node: usize) -> u64 {
        40 + (node as u64).pow(6)
    }

    fn load(&self) -> Heap {
        let mut dump = DumpBuilder::default();
        for (number, node) in self.nodes.iter().enumerate() {
            let class = node.class.map(|class| format!("\"class\":\"{}\"", Made(class).address()));
            let (record_type, keys) = match node.is_cache {
                true => ("IMEMO", r#""imemo_type":"callcache""#.to_owned()),
                false => ("OBJECT", class.unwrap_or_default()),
            };
            let references: Vec<Made> = node.references.iter().copied().map(Made).collect();
            dump.add(record_type, &keys, Self::bytes(number), &references);
        }
        self.roots.iter().for_each(|&root| dump.root("vm", Made(root)));
        self.on_the_c_stack.iter().for_each(|&root| dump.root("machine_context", Made(root)));
        dump.load()
    }

    fn reached(
        &self,
        mut pending: Vec<usize>,
        follows: impl Fn(usize, usize) -> bool,
    ) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        while let Some(number) = pending.pop() {
            if let Some(node) = self.nodes.get(number).filter(|_| reached.insert(number)) {
                let edges = node.references.iter().chain(&node.class);
                pending.extend(edges.filter(|&&target| follows(number, target)));
            }
        }
        reached
    }

    fn alive_without(&self, removed: Option<usize>) -> BTreeSet<usize> {
        let firm = self.reached(self.roots.clone(), |holder, _| !self.nodes[holder].is_cache);
        let accidental = self.on_the_c_stack.iter().filter(|root| !firm.contains(root));
        let roots = self.roots.iter().chain(accidental).copied();
        self.reached(roots.filter(|&root| Some(root) != removed).collect(), |holder, target| {
            let is_firm = firm.contains(&holder) && !self.nodes[holder].is_cache;
            Some(target) != removed && (is_firm || !firm.contains(&target))
        })
    }

    fn freed_with(&self, node: usize) -> BTreeSet<usize> {
        &self.alive_without(None) - &self.alive_without(Some(node))
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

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

/// Dense and holey pages, far-apart and unaligned addresses, and any order.
fn random_addresses() -> impl Strategy<Value = Vec<u64>> {
    let base =
        prop::sample::select(vec![0x7f00_0000_0000u64, 0x5500_0000_0000, 0x4000, u64::MAX << 24]);
    let stride = prop::sample::select(vec![1u64, 40, 160, 640]);
    let kept = (0.3..1.3f64)
        .prop_flat_map(|share| prop::collection::vec(prop::bool::weighted(share.min(1.0)), 1..600));
    let page = (base, 0..8u64, stride, kept).prop_map(|(base, page, stride, kept)| {
        let slots = (0..).zip(kept).filter(|&(_, is_kept)| is_kept);
        slots.map(|(slot, _)| base + (page << 20) + slot * stride).collect::<Vec<u64>>()
    });
    let pages = prop::collection::vec(page, 1..4).prop_map(|pages| pages.concat());
    prop_oneof![pages.clone(), pages.prop_shuffle()]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_reference_leads_to_the_first_object_at_its_address(addresses in random_addresses()) {
        let targets = |index: usize| [addresses[index * 7 % addresses.len()], addresses[index] + 40, addresses[index] + 1];
        let line = |(index, address): (usize, &u64)| {
            let references = targets(index).map(|target| format!("\"{target:#x}\"")).join(", ");
            format!("{{\"address\":\"{address:#x}\", \"type\":\"ARRAY\", \"references\":[{references}], \"memsize\":40}}\n")
        };
        prop_assume!(!addresses.is_empty());
        let dump: String = addresses.iter().enumerate().map(line).collect();
        let heap = Heap::load(piped(dump).with_chunk_bytes(5000), LoadOptions::default()).unwrap();
        let first_at: BTreeMap<u64, ObjectId> = addresses.iter().copied().zip(heap.objects()).collect::<Vec<_>>().into_iter().rev().collect();
        for (index, object) in heap.objects().enumerate() {
            prop_assert_eq!(heap.address(object).0, addresses[index]);
            prop_assert!(heap.references_in_place(object).eq(targets(index).map(|it| first_at.get(&it).copied())));
        }
    }
}

#[test]
fn numbers_beyond_16_bits_are_kept_whole() {
    let number = |index: u64| if index.is_multiple_of(5) { 7 } else { index };
    let line = |index: u64| {
        let (address, n) = (Made(index as usize).address(), number(index));
        format!(
            "{{\"address\":\"{address}\", \"type\":\"ARRAY\", \"class\":\"{:#x}\", \"length\":{n}, \
             \"file\":\"a.rb\", \"line\":{n}, \"generation\":{n}, \"memsize\":{}}}\n",
            8 * n,
            n * n
        )
    };
    let dump: String = (0..90_000).map(line).collect();
    let heap = Heap::load(piped(dump), LoadOptions::default()).unwrap();
    assert_eq!(heap.len(), 90_000);
    for (n, object) in (0..).map(number).zip(heap.objects()) {
        let labels = (heap.kind(object).class.0, heap.origin(object).line, heap.generation(object));
        assert_eq!(labels, (8 * n, n as i64, Some(n as u32)));
        assert_eq!((heap.length(object), heap.bytes(object)), (Some(n), n * n));
    }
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
