//! The names of classes and modules, by address.

use rustc_hash::FxHashMap;

use crate::dump::{Address, Record, RecordType};
use crate::ruby::without_addresses;

/// Far above any real ancestor chain. It ends the walk round a cycle in a damaged dump.
const MAX_ANCESTORS: usize = 1000;

#[derive(Default)]
pub struct Classes {
    records: FxHashMap<Address, ClassRecord>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClassRecord {
    record_type: RecordType,
    /// For a singleton class, the name of its object's class.
    name: Option<Box<str>>,
    superclass: Address,
    singleton: bool,
}

impl Classes {
    #[cold]
    pub(super) fn add(&mut self, record: &Record<'_>) {
        let real_name =
            record.real_class_name.map(|name| String::from_utf8_lossy(name).into_owned());
        let own_name = record.value.map(|name| name.to_lossy_string());
        let name = if record.singleton { real_name } else { own_name };
        let is_address =
            |name: &str| name.starts_with("#<") && name.ends_with('>') && name.contains(":0x");
        let name =
            name.filter(|name| !is_address(name)).map(|name| without_addresses(&name).into());
        let Record { record_type, superclass, singleton, .. } = *record;
        self.insert(record.address, ClassRecord { record_type, name, superclass, singleton });
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.records.into_iter().for_each(|(address, record)| self.insert(address, record));
    }

    /// Should an address come twice, the same record wins whichever was read first.
    fn insert(&mut self, address: Address, record: ClassRecord) {
        if self.records.get(&address).is_none_or(|known| record < *known) {
            self.records.insert(address, record);
        }
    }

    /// The constant that names the class or module itself. Up to Ruby 2.7 a singleton class also has one.
    pub fn own_name(&self, address: Address) -> Option<&str> {
        self.records.get(&address).filter(|record| !record.singleton)?.name.as_deref()
    }

    pub fn is_marked_singleton(&self, address: Address) -> bool {
        self.records.get(&address).is_some_and(|record| record.singleton)
    }

    /// What instances of the class at `address` answer to `class.name`, in words if that is nil.
    pub fn real_name(&self, address: Address) -> Option<String> {
        let record = self.records.get(&address)?;
        if let Some(name) = &record.name {
            return Some(name.to_string());
        }
        if record.record_type == RecordType::Module {
            return Some("(anonymous Module)".to_owned());
        }
        let ancestors =
            std::iter::successors(Some(record), |record| self.records.get(&record.superclass));
        Some(match ancestors.take(MAX_ANCESTORS).find_map(|record| record.name.as_deref()) {
            None | Some("Object") => "(anonymous Class)".to_owned(),
            Some(parent) => format!("(anonymous {parent} subclass)"),
        })
    }
}
