//! Loading keeps every address, reference and number as the dump has it.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{Heap, LoadOptions, ObjectId};
use crate::testing::{Made, fixture_bytes, piped, seeded};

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
