//! `objects`, `refs` and `roots`.

use std::ops::Range;

use polars::prelude::*;

use super::columns::{Tables, integers, no_such_column, shared_texts, texts};
use super::schema::{self, TableSchema};
use crate::graph::Graph;
use crate::heap::{Heap, Id, Kind, ObjectId, Origin, Site};

pub struct HeapTables<'a> {
    heap: &'a Heap,
    /// `None` for a dump without roots.
    rooted: Option<&'a Graph>,
}

impl<'a> HeapTables<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { heap: &graph.heap, rooted: graph.rooted() }
    }

    fn address(&self, object: Option<ObjectId>) -> Option<String> {
        object.map(|object| self.heap.address(object).to_string())
    }

    fn object_column(&self, column: &str, units: Range<usize>) -> PolarsResult<Series> {
        let (heap, catalog) = (self.heap, &self.heap.catalog);
        let objects = || units.clone().map(ObjectId::from_index);
        let by_kind = |text: &dyn Fn(&Kind) -> Option<String>| {
            shared_texts(
                catalog.kinds.values().map(text),
                objects().map(|it| heap.kind_id(it).index()),
            )
        };
        let by_origin = |text: &dyn Fn(&Origin) -> Option<String>| {
            shared_texts(
                catalog.origins.values().map(text),
                objects().map(|it| heap.origin_id(it).index()),
            )
        };
        let by_site =
            |text: fn(Site) -> String| by_origin(&|origin| catalog.site(origin).map(text));
        let retention = || self.rooted.map(Graph::retention);
        let retained = || objects().map(|object| Some(retention()?.retained(object)));
        match column {
            "address" => Ok(texts(objects().map(|it| self.address(Some(it))))),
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
            "bytes" => Ok(integers(objects().map(|it| Some(heap.bytes(it) as i64)))),
            "generation" => Ok(integers(objects().map(|it| heap.generation(it).map(i64::from)))),
            "file" => by_site(|site| site.file.path.clone()),
            "line" => Ok(integers(
                objects().map(|it| heap.origin(it)).map(|origin| origin.file.map(|_| origin.line)),
            )),
            "site" => by_site(|site| format!("{}:{}", site.file.short, site.line)),
            "gem" => by_site(|site| site.file.package.label()),
            "method" => by_origin(&|origin| origin.method.as_deref().map(str::to_owned)),
            "length" => {
                Ok(integers(objects().map(|it| heap.length(it).map(|length| length as i64))))
            }
            "value" => Ok(texts(objects().map(|it| heap.string(it).map(|value| value.text())))),
            "reachable" => Ok(BooleanChunked::from_iter_options(
                PlSmallStr::EMPTY,
                retained().map(|it| Some(!it?.is_empty())),
            )
            .into_series()),
            "retained_bytes" => Ok(integers(retained().map(|it| Some(it?.bytes as i64)))),
            "dominator" => Ok(texts(objects().map(|it| self.address(retention()?.dominator(it))))),
            _ => Err(no_such_column(column)),
        }
    }
}

impl Tables for HeapTables<'_> {
    fn schema(&self) -> &'static [TableSchema] {
        schema::HEAP
    }

    fn units(&self, table: &str) -> usize {
        if table == "roots" { self.heap.roots.len() } else { self.heap.len() }
    }

    fn column(&self, table: &str, column: &str, units: Range<usize>) -> PolarsResult<Series> {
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
        match (table, column) {
            ("refs", "holder") => Ok(texts(edges().map(|edge| self.address(Some(edge.0))))),
            ("refs", "target") => Ok(texts(edges().map(|edge| self.address(Some(edge.1))))),
            ("refs", "position") => Ok(integers(edges().map(|edge| edge.2))),
            ("roots", "root") => Ok(texts(roots().map(|(name, _)| Some(name)))),
            ("roots", "address") => {
                Ok(texts(roots().map(|(_, object)| self.address(Some(object)))))
            }
            _ => self.object_column(column, units),
        }
    }
}
