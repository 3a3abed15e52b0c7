//! The names that the recorder's agent saved with a dump: constants, globals, variables of classes
//! and threads, and with them the source files and the stacks. `record/agent/dumps/names.rb`,
//! `definitions.rb` and `stacks.rb` write them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::ids::ObjectId;
use crate::dump::Address;
use crate::ruby::Frame;

const HEADER: &str = "heapscope names 1";

#[derive(Default)]
pub struct Variables {
    by_value: FxHashMap<ObjectId, Vec<Variable>>,
    /// The few instance variables with which a cache states its limit and its use of it.
    numbers: FxHashMap<(ObjectId, String), u64>,
    /// How many objects the application had allocated: a clock that stops when it is idle.
    pub work: Option<u64>,
    /// The paths of the program's source files.
    pub files: Vec<String>,
    /// For each String that holds one of those paths, that path. The dump itself may have hidden it.
    pub sources: FxHashMap<ObjectId, String>,
    /// For every constant: its module and its value, with the path of the file that set it.
    pub assignments: Vec<((ObjectId, ObjectId), String)>,
    /// Of a sample of the threads and fibers.
    pub stacks: BTreeMap<ObjectId, Stack>,
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The block that it runs.
    pub start: Option<Frame>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The request or job that it is in.
    pub work: Option<String>,
    /// For how long it has been. Earlier releases saved 0.
    pub work_ms: u64,
}

impl Stack {
    fn add(&mut self, kind: &str, line: i64, text: &str) {
        let Some((method, file)) = text.split_once('\t') else {
            self.work_ms = line.unsigned_abs();
            return self.work = Some(text.to_owned());
        };
        let method = Some(method.to_owned()).filter(|it| !it.is_empty());
        let frame = Frame { file: file.to_owned(), line, method };
        if kind == "started" { self.start = Some(frame) } else { self.frames.push(frame) }
    }
}

pub struct Variable {
    /// `None` for a global.
    pub owner: Option<ObjectId>,
    /// `Mailer::SENT`, `Phrases.@translated`, `$seen`, `Thread.current[:crumbs]` or `@items`.
    pub name: String,
}

impl Variables {
    /// Parses the agent's text. `object_at` finds an object of the dump by its address, and
    /// `name_of` gives the name of a class or module.
    pub(super) fn read(
        text: &str,
        object_at: impl Fn(Address) -> Option<ObjectId>,
        name_of: impl Fn(ObjectId) -> Option<String>,
    ) -> Self {
        let (mut variables, mut lines) = (Self::default(), text.lines());
        if lines.next() != Some(HEADER) {
            return variables;
        }
        let find = |address: &str| object_at(Address::parse(address.as_bytes())?);
        for line in lines {
            match line.splitn(4, '\t').collect::<Vec<_>>()[..] {
                ["work", allocated] => variables.work = allocated.parse().ok(),
                ["file", path] => variables.files.push(path.to_owned()),
                ["source", string, path] => {
                    variables.sources.extend(find(string).map(|it| (it, path.to_owned())));
                }
                ["set", module, value, path] => {
                    let constant = find(module).zip(find(value));
                    variables.assignments.extend(constant.map(|it| (it, path.to_owned())));
                }
                [kind @ ("started" | "frame" | "doing"), owner, line, text] => {
                    if let Some((owner, line)) = find(owner).zip(line.parse().ok()) {
                        variables.stacks.entry(owner).or_default().add(kind, line, text);
                    }
                }
                ["number", owner, value, name] => {
                    let key = find(owner).map(|owner| (owner, name.to_owned()));
                    variables.numbers.extend(key.zip(value.parse().ok()));
                }
                [kind, owner, value, name] => {
                    let (owner, Some(value)) = (find(owner), find(value)) else { continue };
                    let module = || owner.and_then(&name_of);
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
