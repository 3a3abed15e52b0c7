//! The names that the recorder's agent saved with a dump: constants, globals, variables of classes
//! and threads. `record/agent/names.rb` writes them.

use rustc_hash::FxHashMap;

use super::columns::Heap;
use super::ids::ObjectId;
use crate::dump::Address;

const HEADER: &str = "heapscope names 1";

#[derive(Default)]
pub struct Variables {
    by_value: FxHashMap<ObjectId, Vec<Variable>>,
    /// The few instance variables with which a cache states its limit and its use of it.
    numbers: FxHashMap<(ObjectId, String), u64>,
    /// How many objects the application had allocated: a clock that stops when it is idle.
    pub work: Option<u64>,
}

pub struct Variable {
    /// `None` for a global.
    pub owner: Option<ObjectId>,
    /// `Mailer::SENT`, `Phrases.@translated`, `$seen`, `Thread.current[:crumbs]` or `@items`.
    pub name: String,
}

impl Variables {
    pub(super) fn read(text: &str, heap: &Heap) -> Self {
        let (mut variables, mut lines) = (Self::default(), text.lines());
        if lines.next() != Some(HEADER) {
            return variables;
        }
        let find = |address: &str| heap.find(Address::parse(address.as_bytes())?);
        for line in lines {
            match line.splitn(4, '\t').collect::<Vec<_>>()[..] {
                ["work", allocated] => variables.work = allocated.parse().ok(),
                ["number", owner, value, name] => {
                    let key = find(owner).map(|owner| (owner, name.to_owned()));
                    variables.numbers.extend(key.zip(value.parse().ok()));
                }
                [kind, owner, value, name] => {
                    let (owner, Some(value)) = (find(owner), find(value)) else { continue };
                    let module = || {
                        owner.and_then(|owner| heap.catalog.classes.real_name(heap.address(owner)))
                    };
                    let name = match kind {
                        "global" | "ivar" => Some(name.to_owned()),
                        "constant" => module().map(|it| {
                            if it == "Object" { name.to_owned() } else { format!("{it}::{name}") }
                        }),
                        "class_ivar" | "class_variable" => {
                            module().map(|module| format!("{module}.{name}"))
                        }
                        "fiber_local" => Some(format!("Thread.current[:{name}]")),
                        "thread_variable" => Some(format!("thread_variable_get(:{name})")),
                        _ => None,
                    };
                    if let Some(name) = name.filter(|_| owner.is_some() || kind == "global") {
                        variables.by_value.entry(value).or_default().push(Variable { owner, name });
                    }
                }
                _ => {}
            }
        }
        variables
    }

    pub fn number(&self, owner: ObjectId, name: &str) -> Option<u64> {
        self.numbers.get(&(owner, name.to_owned())).copied()
    }

    #[inline]
    pub fn holding(&self, value: ObjectId) -> &[Variable] {
        if self.by_value.is_empty() {
            &[]
        } else {
            self.by_value.get(&value).map_or(&[], Vec::as_slice)
        }
    }
}
