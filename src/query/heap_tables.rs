//! `objects`, `refs` and `roots`.

use std::ops::Range;

use super::columns::{Column, Tables, Texts, integers, texts};
use super::joins::only_matches_addresses;
use super::schema::{self, TableSchema};
use super::words::Query;
use crate::graph::Graph;
use crate::heap::{Heap, Id, Kind, KindId, ObjectId, Origin, OriginId, Site};

pub struct HeapTables<'a> {
    heap: &'a Heap,
    /// `None` for a dump without roots.
    rooted: Option<&'a Graph>,
    has_rows_for_addresses: bool,
}

impl<'a> HeapTables<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { heap: &graph.heap, rooted: graph.rooted(), has_rows_for_addresses: false }
    }

    /// If `query` cannot show an address, each is given as its object's row, which is far quicker to join by.
    pub fn for_query(graph: &'a Graph, query: &Query) -> Self {
        Self { has_rows_for_addresses: only_matches_addresses(query), ..Self::new(graph) }
    }

    fn addresses(&self, objects: impl Iterator<Item = Option<ObjectId>>) -> Column {
        if self.has_rows_for_addresses {
            return integers(objects.map(|object| Some(object?.0.into())));
        }
        Column::Addresses(objects.map(|object| Some(self.heap.address(object?).0)).collect())
    }

    fn object_column(&self, column: &str, units: Range<usize>) -> Option<Column> {
        let (heap, catalog) = (self.heap, &self.heap.catalog);
        let objects = || units.clone().map(ObjectId::from_index);
        let by_kind = |text: &dyn Fn(&Kind) -> Option<String>| {
            Column::Texts(Texts::shared(
                catalog.kinds.values().len(),
                |kind| text(&catalog.kinds[KindId::from_index(kind)]),
                objects().map(|it| heap.kind_id(it).index()),
            ))
        };
        let by_origin = |text: &dyn Fn(&Origin) -> Option<String>| {
            Column::Texts(Texts::shared(
                catalog.origins.values().len(),
                |origin| text(&catalog.origins[OriginId::from_index(origin)]),
                objects().map(|it| heap.origin_id(it).index()),
            ))
        };
        let by_site =
            |text: fn(Site) -> String| by_origin(&|origin| catalog.site(origin).map(text));
        let retention = || self.rooted.map(Graph::retention);
        Some(match column {
            "address" => self.addresses(objects().map(Some)),
            "type" => by_kind(&|kind| Some(kind.record_type.name().to_owned())),
            "subtype" => {
                by_kind(&|kind| Some(kind.subtype.to_string()).filter(|it| !it.is_empty()))
            }
            "class" => by_kind(&|kind| {
                Some(if kind.is_allocation_tracer() {
                    kind.type_name()
                } else {
                    catalog.class_name(kind)
                })
            }),
            "bytes" => integers(objects().map(|it| Some(heap.bytes(it) as i64))),
            "generation" => integers(objects().map(|it| heap.generation(it).map(i64::from))),
            "file" => by_site(|site| site.file.path.clone()),
            "line" => integers(
                objects().map(|it| heap.origin(it)).map(|origin| origin.file.map(|_| origin.line)),
            ),
            "site" => by_site(|site| format!("{}:{}", site.file.short, site.line)),
            "gem" => by_site(|site| site.file.package.label()),
            "method" => by_origin(&|origin| origin.method.as_deref().map(str::to_owned)),
            "length" => integers(objects().map(|it| heap.length(it).map(|length| length as i64))),
            "value" => texts(objects().map(|it| heap.string(it).map(|value| value.text()))),
            "reachable" => {
                Column::Booleans(objects().map(|it| Some(self.rooted?.is_live(it))).collect())
            }
            "retained_bytes" => {
                integers(objects().map(|it| Some(retention()?.retained(it).bytes as i64)))
            }
            "dominator" => self.addresses(objects().map(|it| retention()?.dominator(it))),
            _ => return None,
        })
    }
}

impl Tables for HeapTables<'_> {
    fn schema(&self) -> &'static [TableSchema] {
        schema::HEAP
    }

    fn units(&self, table: &str) -> usize {
        if table == "roots" { self.heap.roots.len() } else { self.heap.len() }
    }

    fn prepare(&self, columns: &[&str]) {
        if columns.iter().any(|it| matches!(*it, "retained_bytes" | "dominator")) {
            self.rooted.map(Graph::retention);
        }
    }

    fn column(&self, table: &str, column: &str, units: Range<usize>) -> Option<Column> {
        let heap = self.heap;
        let edges = || {
            units.clone().map(ObjectId::from_index).flat_map(|holder| {
                let own = (0..)
                    .zip(heap.references_in_place(holder))
                    .filter_map(move |(place, target)| Some((holder, target?, Some(place))));
                own.chain(heap.class_of(holder).map(|class| (holder, class, None)))
            })
        };
        let roots = || {
            heap.roots[units.clone()]
                .iter()
                .flat_map(|root| root.objects.iter().map(move |&object| (&root.name, object)))
        };
        Some(match (table, column) {
            ("refs", "holder") => self.addresses(edges().map(|edge| Some(edge.0))),
            ("refs", "target") => self.addresses(edges().map(|edge| Some(edge.1))),
            ("refs", "position") => integers(edges().map(|edge| edge.2)),
            ("roots", "root") => texts(roots().map(|(name, _)| Some(name))),
            ("roots", "address") => self.addresses(roots().map(|(_, object)| Some(object))),
            _ => return self.object_column(column, units),
        })
    }
}
