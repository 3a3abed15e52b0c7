//! Searches one parsed file for a clue: for the lines that may store into the holder, and for the
//! other names that the file gives to it. `sources.rs` chooses the files.

use std::sync::Arc;

use super::calls::{Call, Effect, Receiver};
use super::clue::{Clue, ClueKind};
use super::syntax::{Node, Syntax, last_name};
use super::writes::{self, Access, Use};
use super::{Frame, Package, SourceFile};

/// A variable is often given another name, and written to through that within this many lines.
const ALIAS_REACH: usize = 12;

pub struct Candidate {
    pub file: Arc<SourceFile>,
    pub line: usize,
    /// The last line of its statement, if that writes to the holder.
    pub last_line: Option<usize>,
    pub method: Option<String>,
    /// Whether the source leaves little doubt that it stores.
    pub is_plain: bool,
    /// Less is likelier.
    pub(super) rank: (usize, bool),
}

pub(super) struct Search<'a> {
    pub file: &'a Arc<SourceFile>,
    pub syntax: &'a Syntax,
    pub clue: &'a Clue,
    /// Whether the clue's name surely means the holder in this file.
    pub is_home: bool,
}

/// How likely it is that a name, where it stands, means the holder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    /// A bare name in a library that has nothing to do with the holder.
    Unlikely,
    Possible,
    /// The application calls a method of that name on some object: `cart.items`.
    Likely,
    Sure,
}

impl<'a> Search<'a> {
    pub fn candidates(&self) -> Vec<Candidate> {
        if let ClueKind::Call(receiver) = &self.clue.kind {
            let calls = self.syntax.nodes().filter_map(|it| Call::of(it, &self.clue.name));
            return calls.filter_map(|it| self.of_call(&it, receiver)).collect();
        }
        let writing = self.syntax.nodes().filter(|it| writes::is_write(*it));
        let mut writing_lines = Vec::from_iter(writing.map(Node::line));
        writing_lines.sort_unstable();
        self.names().filter_map(|it| self.of_name(it, &writing_lines)).collect()
    }

    /// The methods that return the holder, and the constants that are set to it or to its key.
    pub fn aliases(&self) -> Vec<Clue> {
        self.names().filter_map(|it| self.alias_at(it)).collect()
    }

    fn names(&self) -> impl Iterator<Item = Node<'a>> {
        writes::occurrences(self.syntax, &self.clue.name)
    }

    fn is_app(&self) -> bool {
        self.file.package == Package::App
    }

    fn access(&self, name: Node<'a>) -> Access<'a> {
        Access::of(name, self.clue.kind == ClueKind::Key)
    }

    fn certainty(&self, name: Node<'a>) -> Certainty {
        let qualifier = writes::qualifier(name);
        let module = qualifier.and_then(writes::constant_name);
        let module = module.filter(|it| writes::is_module_name(it));
        let owner = self.clue.owner.as_deref().map(last_name);
        // A local variable hides a method of its name.
        let is_hidden = self.clue.kind == ClueKind::Getter && name.is_local();
        match module.zip(owner) {
            _ if self.clue.is_doubtful || is_hidden => Certainty::Possible,
            Some((module, owner)) if module == owner => Certainty::Sure,
            // The other module may inherit the name from the owner.
            Some(_) => Certainty::Possible,
            _ if self.is_home => Certainty::Sure,
            _ if qualifier.is_some() && name.kind() == "constant" => Certainty::Sure,
            _ if qualifier.is_some() && self.is_app() => Certainty::Likely,
            _ if qualifier.is_some() || self.is_app() || self.clue.kind == ClueKind::Key => {
                Certainty::Possible
            }
            _ => Certainty::Unlikely,
        }
    }

    /// `writing_lines` are the sorted lines that put something into anything.
    fn of_name(&self, name: Node<'a>, writing_lines: &[usize]) -> Option<Candidate> {
        let (access, certainty) = (self.access(name), self.certainty(name));
        let next_write = writing_lines.get(writing_lines.partition_point(|&it| it < name.line()));
        let is_near_write = next_write.is_some_and(|&it| it < name.line() + ALIAS_REACH);
        let tier = match (access.kind, certainty) {
            (_, Certainty::Unlikely) => return None,
            (Use::Write, Certainty::Sure) => 0,
            (Use::Assignment, Certainty::Sure) => 1,
            (Use::Mention, Certainty::Sure) if is_near_write => 1,
            (Use::Write, _) => 2,
            (Use::Mention, Certainty::Sure) => 3,
            (Use::Mention, _) if is_near_write => 4,
            _ => return None,
        };
        let may_write = access.kind == Use::Write
            || (access.kind == Use::Assignment && name.method_name() != Some("initialize"));
        let is_plain = access.kind == Use::Write && certainty >= Certainty::Likely;
        let last_line = may_write.then(|| *access.expression.lines().end());
        Some(self.candidate(access.expression, last_line, is_plain, tier))
    }

    fn of_call(&self, call: &Call<'a>, receiver: &Receiver) -> Option<Candidate> {
        let is_sure = match call.effect_on(receiver) {
            Effect::None => return None,
            Effect::MayGrow => false,
            // Many files register one `at_exit` block, so a bare call counts only where the blocks
            // were made. One with a receiver, as `ObjectSpace.define_finalizer` has, is rarer.
            Effect::Grows if *receiver == Receiver::Any => {
                self.is_home || call.node.child("receiver").is_some()
            }
            Effect::Grows => true,
        };
        let tier = if is_sure { 0 } else { 1 + usize::from(!self.is_home) };
        // The later lines of a call are those of its block, which runs at another time.
        Some(self.candidate(call.node, Some(call.node.line()), is_sure, tier))
    }

    fn candidate(
        &self,
        node: Node<'a>,
        last_line: Option<usize>,
        is_plain: bool,
        tier: usize,
    ) -> Candidate {
        Candidate {
            file: Arc::clone(self.file),
            line: node.line(),
            last_line,
            method: node.method_name().map(str::to_owned),
            is_plain: is_plain && !self.syntax.has_errors,
            rank: (tier + self.clue.distance, !self.is_app()),
        }
    }

    fn alias_at(&self, name: Node<'a>) -> Option<Clue> {
        let (access, certainty) = (self.access(name), self.certainty(name));
        // `@lists[topic] ||= []` stores a list, and is also the way to it.
        let is_memo = access.kind == Use::Write && access.expression.text_of("operator") == "||=";
        if certainty < Certainty::Likely || (access.kind != Use::Mention && !is_memo) {
            return None;
        }
        let (alias, kind) = match access.assigned_constant() {
            Some(constant) if access.expression.kind() == "simple_symbol" => {
                (constant, ClueKind::Key)
            }
            Some(constant) => (constant, ClueKind::Variable),
            None if !access.is_returned() => return None,
            None => (name.method_name()?, ClueKind::Getter),
        };
        if !alias.starts_with(|it: char| it.is_alphabetic() || it == '_') || alias == "initialize" {
            return None;
        }
        // What is kept under one fixed key of the holder is most often something else.
        let is_other_part = is_memo || access.key.is_some_and(writes::is_fixed);
        let inherited = self.clue.homes.iter().filter(|_| self.is_home);
        Some(Clue {
            name: alias.to_owned(),
            kind,
            homes: inherited.chain([&self.file.path]).cloned().collect(),
            owner: name.module_name(),
            distance: self.clue.distance,
            is_doubtful: is_other_part || certainty != Certainty::Sure || self.syntax.has_errors,
        })
    }
}

impl From<&Candidate> for Frame {
    fn from(candidate: &Candidate) -> Self {
        let (file, line) = (candidate.file.path.clone(), candidate.line as i64);
        Self { file, line, method: candidate.method.clone() }
    }
}
