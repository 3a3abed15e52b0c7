//! Reads a record that another tool has saved again: real JSON, in any key order and spacing.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::record::{Address, MAX_GENERATION, MAX_MEMSIZE, Record, RecordType};
use super::text::Text;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct JsonRecord<'a> {
    address: Option<Address>,
    #[serde(rename = "type")]
    record_type: Option<Bytes<'a>>,
    #[serde(rename = "struct")]
    c_type: Option<Bytes<'a>>,
    imemo_type: Option<Bytes<'a>>,
    node_type: Option<Bytes<'a>>,
    shape_type: Option<Bytes<'a>>,
    root: Option<Bytes<'a>>,
    class: Option<Address>,
    memsize: Option<Whole>,
    generation: Option<Whole>,
    file: Option<Bytes<'a>>,
    line: Option<Whole>,
    method: Option<Bytes<'a>>,
    references: Option<Vec<Address>>,
    length: Option<Whole>,
    size: Option<Whole>,
    bytesize: Option<Whole>,
    shape_id: Option<Whole>,
    id: Option<Whole>,
    parent_id: Option<Whole>,
    slot_size: Option<Whole>,
    value: Option<Bytes<'a>>,
    name: Option<Bytes<'a>>,
    edge_name: Option<Bytes<'a>>,
    real_class_name: Option<Bytes<'a>>,
    superclass: Option<Address>,
    singleton: Option<bool>,
    shared: Option<bool>,
    frozen: Option<bool>,
    too_complex_shape: Option<bool>,
}

impl<'a> JsonRecord<'a> {
    /// The JSON object at the start of `text`, and its length.
    pub fn parse(text: &'a [u8]) -> Option<(Self, usize)> {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        let record = values.next()?.ok()?;
        Some((record, values.byte_offset()))
    }

    /// `None` for JSON that is no dump record, such as a line of a structured log.
    pub fn as_record(&'a self, text: &'a [u8]) -> Option<Record<'a>> {
        let small = |number: Option<Whole>| number.map(|number| number.0 as u32);
        let type_name = first(&[&self.record_type])?;
        let record_type = RecordType::from_name(type_name);
        let memsize = self.memsize.map_or(0, |bytes| bytes.0);
        if memsize > MAX_MEMSIZE
            || self.generation.is_some_and(|number| number.0 > u64::from(MAX_GENERATION))
        {
            return None;
        }
        let subtypes =
            [&self.c_type, &self.imemo_type, &self.node_type, &self.shape_type, &self.root];
        let subtype = match record_type {
            RecordType::Unknown if type_name != b"UNKNOWN" => Some(type_name),
            _ => first(&subtypes),
        };
        Some(Record {
            text,
            address: if record_type == RecordType::Root { Address::NONE } else { self.address? },
            record_type,
            subtype: subtype.unwrap_or_default(),
            class: self.class.unwrap_or_default(),
            memsize,
            generation: small(self.generation),
            file: first(&[&self.file]).filter(|&file| file != b"(null)"),
            line: self.line.map_or(0, |line| line.0 as i64),
            method: first(&[&self.method]).map(Text::Decoded),
            references: self.references.as_deref().unwrap_or_default(),
            length: self.length.or(self.size).or(self.bytesize).map(|length| length.0),
            shape_id: small(self.shape_id.or(self.id)),
            parent_shape_id: small(self.parent_id),
            slot_size: small(self.slot_size),
            value: first(&[&self.value, &self.name, &self.edge_name]).map(Text::Decoded),
            real_class_name: first(&[&self.real_class_name]),
            superclass: self.superclass.unwrap_or_default(),
            singleton: self.singleton == Some(true),
            shared: self.shared == Some(true),
            frozen: self.frozen == Some(true),
            is_garbled: false,
            too_complex: self.too_complex_shape == Some(true),
        })
    }
}

/// The value of the first of `keys` that the record has.
fn first<'a>(keys: &[&'a Option<Bytes<'a>>]) -> Option<&'a [u8]> {
    keys.iter().find_map(|key| key.as_ref()).map(|bytes| &*bytes.0)
}

/// A JSON string that need not be UTF-8.
#[derive(Deserialize)]
struct Bytes<'a>(#[serde(borrow)] Cow<'a, [u8]>);

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Bytes::deserialize(deserializer)?;
        Self::parse(&text.0).ok_or_else(|| de::Error::custom("not an address"))
    }
}

/// A whole number, also when spelled `12.0` or `"12"`. Negative ones wrap, as in Ruby's dump.
#[derive(Clone, Copy)]
struct Whole(u64);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match Value::deserialize(deserializer)? {
            Value::Number(number) => number.as_i128().or_else(|| as_whole(number.as_f64()?)),
            Value::String(text) => text
                .parse()
                .ok()
                .filter(|it| (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(it)),
            _ => None,
        };
        number.map(|it| Self(it as u64)).ok_or_else(|| de::Error::custom("not a whole number"))
    }
}

/// JavaScript and older jq round a wrapped negative line to 2^64, so that is allowed, and wraps to 0.
fn as_whole(number: f64) -> Option<i128> {
    (number.fract() == 0.0 && number.abs() <= 2f64.powi(64)).then_some(number as i128)
}
