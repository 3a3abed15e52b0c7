//! Calls that make something grow without writing to a variable, such as `define_method` and
//! `at_exit`, and the object that such a call acts on.

use super::syntax::{Node, last_name};
use super::writes::{constant_name, is_fixed, is_module_name, is_repeated};

/// The object that a call must be made on.
#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    /// It does not matter, as for `at_exit`.
    Any,
    /// The class or module of this name.
    Module(String),
    /// An instance of the class of this name.
    InstanceOf(String),
    /// It matters, but has no name to go by.
    Anonymous,
}

/// Whether a call makes the holder grow, as far as the source shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Grows,
    /// Only a watch can tell, as for `klass.define_method(name)`.
    MayGrow,
    None,
}

pub struct Call<'a> {
    pub node: Node<'a>,
    first_argument: Option<Node<'a>>,
}

impl<'a> Call<'a> {
    /// The node as a call of `method`, be it direct or as `send(:method)`.
    pub fn of(node: Node<'a>, method: &str) -> Option<Self> {
        let mut called = (node.kind() == "call").then(|| node.text_of("method"))?;
        let mut arguments = node.arguments();
        if matches!(called, "send" | "__send__" | "public_send") {
            called = arguments.next()?.text().strip_prefix(':')?;
        }
        (called == method).then(|| Self { node, first_argument: arguments.next() })
    }

    pub fn effect_on(&self, wanted: &Receiver) -> Effect {
        let effect = match wanted {
            Receiver::Any => Effect::Grows,
            // `define_method(:total)` replaces what it defined the last time.
            _ if self.first_argument.is_some_and(is_fixed) => Effect::None,
            Receiver::Module(name) => self.effect_on_module(last_name(name)),
            Receiver::InstanceOf(class) => self.effect_on_instance(last_name(class)),
            Receiver::Anonymous => Effect::MayGrow,
        };
        let runs_once = self.node.method().is_none() && !self.node.ancestors().any(is_repeated);
        if runs_once && effect == Effect::Grows { Effect::MayGrow } else { effect }
    }

    /// `None` for `self`. A singleton class counts as the object that it belongs to.
    fn receiver(&self) -> Option<Node<'a>> {
        let written = self.node.child("receiver")?;
        let is_singleton = [written.text(), written.text_of("method")].contains(&"singleton_class");
        let receiver = if is_singleton { written.child("receiver")? } else { written };
        Some(receiver).filter(|it| it.kind() != "self")
    }

    fn effect_on_module(&self, name: &str) -> Effect {
        let is_own_code = self.is_written_in(name);
        match self.receiver() {
            Some(receiver) => match constant_name(receiver) {
                Some(constant) if constant == name => Effect::Grows,
                Some(constant) if is_module_name(constant) => Effect::None,
                _ if receiver.text() == "self.class" && is_own_code => Effect::Grows,
                _ => Effect::MayGrow,
            },
            None if is_own_code && !self.is_in_instance_method() => Effect::Grows,
            // `self` is an instance of some class, and so no module, unless a block has another `self`.
            None if self.is_in_instance_method()
                && self.is_in_ordinary_class()
                && !self.node.ancestors().any(is_repeated) =>
            {
                Effect::None
            }
            // A superclass or a mixin can define things on the holder.
            None => Effect::MayGrow,
        }
    }

    fn effect_on_instance(&self, class: &str) -> Effect {
        let is_own_thread = self.node.text_of("receiver") == "Thread.current";
        match self.receiver().map(constant_name) {
            _ if is_own_thread && class == "Thread" => Effect::Grows,
            None if self.is_written_in(class) && self.is_in_instance_method() => Effect::Grows,
            Some(Some(constant)) if is_module_name(constant) => Effect::None,
            _ => Effect::MayGrow,
        }
    }

    fn is_written_in(&self, module: &str) -> bool {
        self.node.module_name().is_some_and(|it| last_name(&it) == module)
    }

    fn is_in_instance_method(&self) -> bool {
        self.node.method().is_some_and(|it| it.kind() == "method")
            && self.node.module().is_none_or(|it| it.kind() != "singleton_class")
    }

    /// Whether it is written in a class whose instances are not modules themselves.
    fn is_in_ordinary_class(&self) -> bool {
        self.node.module().is_some_and(|class| {
            let parent = class.child("superclass").and_then(|it| it.children().next());
            let mut names = class.child("name").into_iter().chain(parent).filter_map(constant_name);
            class.kind() == "class" && !names.any(|it| matches!(it, "Module" | "Class" | "Object"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::Syntax;
    use super::*;

    fn effect(code: &str, method: &str, receiver: &Receiver) -> Effect {
        let syntax = Syntax::parse(&code.into()).unwrap();
        syntax.nodes().find_map(|it| Call::of(it, method)).unwrap().effect_on(receiver)
    }

    #[test]
    fn a_module_grows_only_by_calls_on_itself() {
        let cases = [
            ("def a(x) = Shop::Attrs.class_eval(x)", Effect::Grows),
            ("def a(x) = Attrs.singleton_class.send(:class_eval, x)", Effect::Grows),
            ("class Attrs; def self.a(x) = class_eval(x); end", Effect::Grows),
            ("class Attrs; class << self; def a(x) = class_eval(x); end; end", Effect::Grows),
            ("class Attrs; def a(x) = self.class.class_eval(x); end", Effect::Grows),
            ("class Base; def self.a(x) = class_eval(x); end", Effect::MayGrow),
            ("def a(type, x) = type.class_eval(x)", Effect::MayGrow),
            ("Attrs.class_eval(once)", Effect::MayGrow),
            ("class Attrs; def self.a(x) = Other.class_eval(x); end", Effect::None),
            ("class Other; def a(x) = self.class_eval(x); end", Effect::None),
            ("def a = Attrs.class_eval('def same = 1')", Effect::None),
        ];
        let attrs = Receiver::Module("Shop::Attrs".into());
        for (code, expected) in cases {
            assert_eq!(effect(code, "class_eval", &attrs), expected, "{code}");
        }
    }

    #[test]
    fn an_instance_grows_by_calls_in_the_methods_of_its_class() {
        let cases = [
            ("class Cart; def a(x) = instance_variable_set(x, 1); end", Effect::Grows),
            ("class Other; def a(x) = instance_variable_set(x, 1); end", Effect::MayGrow),
            ("def a(x) = Cart.instance_variable_set(x, 1)", Effect::None),
        ];
        let cart = Receiver::InstanceOf("Cart".into());
        for (code, expected) in cases {
            assert_eq!(effect(code, "instance_variable_set", &cart), expected, "{code}");
        }
    }
}
