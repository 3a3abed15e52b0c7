//! What Ruby code does with a variable: whether it puts something into it, replaces it, hands it on
//! or only reads it. Types are unknown here, so a method is judged by its name. What is found is
//! therefore either checked by a watch, or shown as read rather than seen.

use super::syntax::{Node, Syntax, last_name};

/// These add their arguments to a collection, a String or a stream.
const ADDING_METHODS: &str = "add add? append concat deep_merge! enq insert merge! prepend print \
    printf push puts replace reverse_merge! unshift update write";
/// These store under the key that is their first argument.
const KEYED_METHODS: &str =
    "compute compute_if_absent fetch_or_store get_and_set merge_pair put put_if_absent set store";
/// These write to a cache, a Set, a logger or a registry, but not to an Array or a Hash.
const DOUBTFUL_METHODS: &str = "fetch merge debug info warn error register subscribe";
/// These return what is stored under their first argument, as `[]` does.
const LOOKUP_METHODS: &str =
    "fetch dig thread_variable_get instance_variable_get class_variable_get";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// It gets its first value: `@list = []`.
    Setup,
    /// It is read, or changed in a way that cannot make it grow for good: `@flags[:busy] = true`.
    Mention,
    /// It gets a value from elsewhere, which may be a longer copy: `@list = copy`.
    Assignment,
    /// Something is put into it, or into what it holds: `@list << item`.
    Write,
}

/// What the code does at one place where a name stands.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub kind: Use,
    /// The expression that writes. For a mention, the largest one whose value is still the variable's
    /// or a part of it, such as `(@lists[topic])`.
    pub expression: Node<'a>,
    /// The last key by which the code went into the variable, such as `topic`.
    pub key: Option<Node<'a>>,
}

fn is_among(methods: &str, name: &str) -> bool {
    methods.split(' ').any(|it| it == name)
}

/// The places where `name` stands as code, and not in a comment or a string. It can be a variable, a
/// constant, a method, a `:key` or a call such as `Thread.current`.
pub fn occurrences<'a>(syntax: &'a Syntax, name: &str) -> impl Iterator<Item = Node<'a>> {
    syntax.nodes().filter(move |it| is_name(*it, name))
}

fn is_name(node: Node<'_>, name: &str) -> bool {
    match node.kind() {
        // Reflection spells a variable as a symbol: `instance_variable_get(:@list)`.
        "simple_symbol" if name.starts_with('@') => node.text().strip_prefix(':') == Some(name),
        "identifier" => node.text() == name && node.field() != "name",
        "constant" | "instance_variable" | "class_variable" | "global_variable"
        | "simple_symbol" | "call" => node.text() == name,
        _ => false,
    }
}

/// What stands before a name: `Shop` in `Shop::LIST`, and `cart` in `cart.items`.
pub fn qualifier(name: Node<'_>) -> Option<Node<'_>> {
    name.parent()?.child(match name.field() {
        "method" => "receiver",
        "name" => "scope",
        _ => return None,
    })
}

impl<'a> Access<'a> {
    /// `is_key` says that the name is the key under which the holder is kept, as in
    /// `Thread.current[:log]`, and not the holder itself.
    pub fn of(name: Node<'a>, is_key: bool) -> Self {
        let is_last_part = matches!(name.field(), "method" | "name");
        let whole = name.parent().filter(|_| is_last_part).unwrap_or(name);
        let lookup = lookup_by(whole).filter(|_| is_key || name.kind() == "simple_symbol");
        let start = lookup.unwrap_or(whole);
        let mut access = Self { kind: Use::Mention, expression: start, key: None };
        for parent in start.ancestors() {
            if let Some(kind) = access.change_by(parent, name) {
                return Self { kind, expression: parent, ..access };
            }
            let Some(wider) = access.widened_to(parent) else { break };
            access = wider;
        }
        access
    }

    /// The same access as part of `parent`, if that has the same value or looks up a part of it.
    fn widened_to(self, parent: Node<'a>) -> Option<Self> {
        let key = match (parent.kind(), self.expression.field()) {
            ("element_reference", "object") => self.expression.next_sibling(),
            ("call", "receiver") if is_among(LOOKUP_METHODS, parent.text_of("method")) => {
                parent.arguments().last()
            }
            ("parenthesized_statements", _) if self.expression.next_sibling().is_none() => self.key,
            ("binary", _) if parent.text_of("operator") == "||" => self.key,
            ("operator_assignment", "left") if parent.text_of("operator") == "||=" => self.key,
            _ => return None,
        };
        Some(Self { expression: parent, key, ..self })
    }

    /// How `parent` changes the variable, if it does.
    fn change_by(self, parent: Node<'a>, name: Node<'a>) -> Option<Use> {
        let has_new_key = self.key.is_some_and(|it| !is_fixed(it));
        let is_write = match (parent.kind(), self.expression.field()) {
            ("assignment" | "operator_assignment", "left") | ("left_assignment_list", _)
                if has_new_key =>
            {
                true
            }
            ("assignment", "left") => return self.assignment_of(parent.child("right")?, name),
            ("left_assignment_list", _) if self.key.is_none() => return Some(Use::Assignment),
            ("operator_assignment" | "binary", "left") | ("call", "receiver") => adds(parent),
            _ => false,
        };
        (is_write && !self.is_undone(parent)).then_some(Use::Write)
    }

    /// What it means to assign `value` to the variable, or to a fixed key of it.
    fn assignment_of(self, value: Node<'a>, name: Node<'a>) -> Option<Use> {
        // In `self.rows = rows` the value is a local variable, and not the attribute.
        let is_same = |it: Node<'_>| it.text() == name.text() && it.is_local() == name.is_local();
        let is_extended = value.and_descendants().any(is_same);
        match self.key {
            // `@list = @list + [item]`. With a key, the same key must be read: `@by[:a] = @by[:a] + [item]`.
            None if is_extended => Some(Use::Write),
            Some(_) => {
                let is_read = value.descendants().any(|it| it.text() == self.expression.text());
                is_read.then_some(Use::Write)
            }
            None if is_fresh(value) || constant_name(self.expression).is_some() => Some(Use::Setup),
            None => Some(Use::Assignment),
        }
    }

    /// Whether an `ensure` around `write` takes out again what it put in. A removal anywhere else does
    /// not count, because an exception that skips it is one of the commonest leaks.
    fn is_undone(self, write: Node<'a>) -> bool {
        let (collection, added) = match write.kind() {
            "call" => (Some(self.expression), write.arguments().next()),
            "binary" => (Some(self.expression), write.child("right")),
            _ => (self.expression.child("object"), self.key),
        };
        let Some((collection, added)) = collection.zip(added) else { return false };
        // The first body is the method's, the block's or the `begin` that the write is in. One that is
        // further out runs its `ensure` once for any number of writes.
        let mut around = write.ancestors().take_while(|it| !is_repeated(*it));
        let body = around.find(|it| matches!(it.kind(), "body_statement" | "begin"));
        let following = write.next_sibling().filter(|it| it.kind() == "begin");
        let clauses = body.into_iter().chain(following).filter_map(ensure_of);
        clauses.flat_map(Node::children).any(|it| removes(it, collection, added))
    }

    /// Whether its method returns the value, so that the method is another name for it.
    pub fn is_returned(self) -> bool {
        let mut inner = self.expression;
        for outer in self.expression.ancestors() {
            match outer.kind() {
                "return" => return true,
                "method" | "singleton_method" => return inner.field() == "body",
                _ if has_value_of(outer, inner) => inner = outer,
                _ => break,
            }
        }
        false
    }

    /// The constant that gets the value: `KEY` in `KEY = :log`.
    pub fn assigned_constant(self) -> Option<&'a str> {
        let parent = self.expression.parent().filter(|_| self.expression.field() == "right")?;
        let target = parent.child("left").filter(|_| parent.kind() == "assignment")?;
        constant_name(target)
    }
}

/// `Thread.current[:log]` or `options.fetch(:log)`, given their `:log`.
fn lookup_by(key: Node<'_>) -> Option<Node<'_>> {
    let parent = key.parent()?;
    match parent.kind() {
        "element_reference" if key.field() != "object" => Some(parent),
        "argument_list" => {
            parent.parent().filter(|it| is_among(LOOKUP_METHODS, it.text_of("method")))
        }
        _ => None,
    }
}

/// Whether this operator or call adds to what stands on its left.
fn adds(node: Node<'_>) -> bool {
    match node.kind() {
        "binary" => node.text_of("operator") == "<<",
        "operator_assignment" => {
            let is_count = node.child("right").is_some_and(|it| it.kind() == "integer");
            matches!(node.text_of("operator"), "+=" | "|=") && !is_count
        }
        "call" => match node.text_of("method") {
            "merge!" | "update" | "reverse_merge!" => !node.arguments().all(has_fixed_key),
            method if is_among(KEYED_METHODS, method) => {
                !node.arguments().next().is_some_and(is_fixed)
            }
            method => is_among(ADDING_METHODS, method),
        },
        _ => false,
    }
}

/// Whether it is the same each time that the code runs. Such a key cannot make a Hash grow.
pub fn is_fixed(key: Node<'_>) -> bool {
    match key.kind() {
        "simple_symbol" | "hash_key_symbol" | "integer" | "true" | "false" | "nil" => true,
        "string" | "delimited_symbol" => key.children().all(|it| it.kind() != "interpolation"),
        // A class is a new key each time that it is reloaded.
        _ => constant_name(key).is_some_and(|it| !is_module_name(it)),
    }
}

fn has_fixed_key(argument: Node<'_>) -> bool {
    argument.kind() == "pair" && argument.child("key").is_some_and(is_fixed)
}

/// `Cart`, if the node is the constant `Cart` or `Shop::Cart`.
pub fn constant_name(node: Node<'_>) -> Option<&str> {
    matches!(node.kind(), "constant" | "scope_resolution").then(|| last_name(node.text()))
}

/// By convention `Cart` is a class or a module, and `CARTS` is some other value.
pub fn is_module_name(constant: &str) -> bool {
    constant.contains(char::is_lowercase)
}

/// Whether the value is new, and so cannot be a longer copy of an earlier one.
fn is_fresh(value: Node<'_>) -> bool {
    let made = match value.kind() {
        "call" if matches!(value.text_of("method"), "freeze" | "dup" | "compare_by_identity") => {
            value.child("receiver")
        }
        "unary" => value.child("operand"),
        _ => None,
    };
    let value = made.unwrap_or(value);
    match value.kind() {
        "nil" | "string" => true,
        "array" | "hash" => value.children().next().is_none(),
        "call" if value.text_of("method") == "new" => value
            .descendants()
            .all(|it| !matches!(it.kind(), "instance_variable" | "class_variable")),
        _ => false,
    }
}

/// Whether what is inside it can run many times.
pub fn is_repeated(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "block" | "do_block" | "while" | "while_modifier" | "until" | "until_modifier" | "for"
    )
}

fn ensure_of(body: Node<'_>) -> Option<Node<'_>> {
    // The clause is last, and a body of more statements than this is not written by hand.
    const MOST_STATEMENTS: usize = 500;
    body.children().take(MOST_STATEMENTS).find(|it| it.kind() == "ensure")
}

/// Whether the statement is `collection.pop` or `collection.delete(added)`.
fn removes(statement: Node<'_>, collection: Node<'_>, added: Node<'_>) -> bool {
    statement.text_of("receiver") == collection.text()
        && match statement.text_of("method") {
            "pop" => true,
            "delete" => statement.arguments().any(|it| it.text() == added.text()),
            _ => false,
        }
}

/// Whether the value of `inner` can become that of its parent `outer`.
fn has_value_of(outer: Node<'_>, inner: Node<'_>) -> bool {
    match outer.kind() {
        "body_statement" | "block_body" | "begin" | "then" | "else" => {
            inner.next_sibling().is_none_or(|it| matches!(it.kind(), "rescue" | "ensure"))
        }
        "if" | "unless" | "elsif" | "conditional" | "if_modifier" | "unless_modifier" => {
            inner.field() != "condition"
        }
        "assignment" | "operator_assignment" => inner.field() == "right",
        "block" | "do_block" => inner.field() == "body",
        "call" => inner.field() == "block" && outer.text_of("method") == "synchronize",
        "argument_list" => outer.parent().is_some_and(|it| it.kind() == "return"),
        _ => false,
    }
}

/// The key of `table[key] = value` or `table[key] ||= value`.
fn assigned_key(node: Node<'_>) -> Option<Node<'_>> {
    let is_assignment = matches!(node.kind(), "assignment" | "operator_assignment");
    is_assignment.then(|| node.child("left")?.child("object")?.next_sibling())?
}

/// Whether the node may put something new into any collection.
pub fn is_write(node: Node<'_>) -> bool {
    adds(node)
        || assigned_key(node).is_some_and(|it| !is_fixed(it))
        || (node.kind() == "call" && is_among(DOUBTFUL_METHODS, node.text_of("method")))
}

/// Whether all that the line does is to give a fixed key a value that is at hand, as in
/// `flags[:busy] = true`. That adds one entry at most, however often it runs.
pub fn only_sets_fixed_key(syntax: &Syntax, line: usize) -> bool {
    let is_statement =
        |it: &Node<'_>| !matches!(it.kind(), "program" | "body_statement" | "block_body");
    let Some(statement) = syntax.nodes_in_line(line).find(is_statement) else { return false };
    let is_at_hand = |it: Node<'_>| {
        is_fixed(it) || it.is_local() || it.kind() == "self" || it.kind().ends_with("_variable")
    };
    // Looking up `table[id]` in `table[id][:busy] = true` can store, if the Hash has a default block.
    let mut lookups = statement.descendants().filter_map(|it| it.child("object")?.next_sibling());
    statement.kind() == "assignment"
        && assigned_key(statement).is_some()
        && lookups.all(is_fixed)
        && statement.child("right").is_some_and(is_at_hand)
        && statement.next_sibling().is_none_or(|it| it.line() > line)
}

/// The variable, constant or `:key` that the line first assigns to.
pub fn assigned_name(syntax: &Syntax, line: usize) -> Option<&str> {
    let mut nodes = syntax.nodes_in_line(line);
    let assignment = nodes.find(|it| matches!(it.kind(), "assignment" | "operator_assignment"))?;
    let target = assignment.child("left")?;
    match target.kind() {
        "element_reference" => {
            assigned_key(assignment).filter(|it| it.kind() == "simple_symbol").map(Node::text)
        }
        "call" => Some(target.text_of("method")),
        "left_assignment_list" => None,
        _ => Some(last_name(target.text())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(code: &str) -> Syntax {
        Syntax::parse(&code.into()).unwrap()
    }

    /// The most that the code does with `name`.
    fn use_of(code: &str, name: &str) -> Option<Use> {
        occurrences(&parsed(code), name).map(|it| Access::of(it, false).kind).max()
    }

    #[track_caller]
    fn assert_all(name: &str, expected: Option<Use>, codes: &[&str]) {
        for code in codes {
            assert_eq!(use_of(code, name), expected, "{code}");
        }
    }

    #[test]
    fn writes_are_told_from_reads() {
        let writes = [
            "@list[[a, b[1]]] ||= find(a)",
            "@list[topic].push(x)",
            "(@list ||= Set.new([1])) << x",
            "(@list[a] ||= {})[b] = x",
            "(@list[:fixed] ||= []) << x",
            "@list += [x]",
            "@list = @list.merge(a => 1)",
            "@list\n  .push(x)",
            "@list&.store(key, x)",
            "@list[\"a # #{b}\"] = 1",
            "instance_variable_get(:@list) << x",
        ];
        assert_all("@list", Some(Use::Write), &writes);
        assert_all("@list", Some(Use::Mention), &["@list ||= {}", "@list[key] == 1", "a << @list"]);
        assert_all("@list", Some(Use::Assignment), &["@list = copy", "@list, b = pair"]);
        assert_all("@list", Some(Use::Setup), &["@list = Hash.new { |all, key| all[key] = [] }"]);
        assert_all("@list", None, &["@@list << x", "@lists << x"]);
        assert_all("LIST", Some(Use::Write), &["LIST << block # LIST", "Shop::LIST[a] = 1"]);
        assert_all("LIST", Some(Use::Setup), &["LIST = load"]);
        assert_all(":log", Some(Use::Write), &["(Thread.current[:log] ||= []) << x"]);
        assert_all(":log", Some(Use::Mention), &["Thread.current[:log] ||= []"]);
        assert_all(":log", None, &["Audit::log << x"]);
    }

    #[test]
    fn only_what_is_interpolated_is_code_in_a_string() {
        let texts = [
            "x #LIST << block",
            "puts 'LIST << x'",
            "puts <<~HELP\n  LIST << x\nHELP\n",
            "=begin\nLIST << x\n=end\n",
            "%w[LIST << x]",
            "/LIST << x/",
            "x\n__END__\nLIST << x\n",
        ];
        assert_all("LIST", None, &texts);
        assert_all("LIST", Some(Use::Write), &["puts <<~HELP\n  #{LIST << x}\nHELP\n"]);
    }

    #[test]
    fn a_fixed_key_cannot_make_a_hash_grow() {
        let codes = [
            "@list[:a] = x",
            "@list['a'] ||= x",
            "@list[0] = x",
            "@list[KEY] = x",
            "@list[:a] += 1",
            "@list[:size] = @list.size",
            "@list.store(:a, x)",
            "@list.merge!(a: x, 'b' => y)",
        ];
        assert_all("@list", Some(Use::Mention), &codes);
        assert_all(
            "@list",
            Some(Use::Write),
            &["@list[Product] = x", "@list[:a] = @list[:a] + [x]"],
        );
    }

    #[test]
    fn a_store_that_an_ensure_undoes_is_no_store() {
        let undone = [
            "def a(k)\n @list[k] = 1\n yield\nensure\n @list.delete(k)\nend",
            "@list << x\nbegin\n yield\nensure\n @list.pop\nend",
        ];
        assert_all("@list", Some(Use::Mention), &undone);
        let lasting = [
            "def a(k)\n @list[k] = 1\n yield\n @list.delete(k)\nend",
            "def a(k)\n @list[k] = 1\nensure\n @list.delete(k.id)\nend",
            "def a(k)\n @list[k] = 1\nensure\n @list.delete(k) if done\nend",
            "def a(k)\n k.each { |it| @list << it }\nensure\n @list.pop\nend",
        ];
        assert_all("@list", Some(Use::Write), &lasting);
    }

    #[test]
    fn a_method_returns_the_variable_only_if_that_is_its_value() {
        let cases = [
            ("def a = @list", true),
            ("def a\n @list ||= []\n # why\nend", true),
            ("def a\n return @list if b\n nil\nend", true),
            ("def a\n lock.synchronize { @list }\nend", true),
            ("def a\n @list.size\nend", false),
            ("def a\n @list\n nil\nend", false),
            ("def a\n b if @list\nend", false),
        ];
        for (code, expected) in cases {
            let syntax = parsed(code);
            let name = occurrences(&syntax, "@list").next().unwrap();
            assert_eq!(Access::of(name, false).is_returned(), expected, "{code}");
        }
    }

    #[test]
    fn a_line_that_calls_something_may_do_more_than_set_its_key() {
        let cases = [
            ("def a\n Support.data[:busy] = true\nend", true),
            ("def a\n data[:busy] = compute\nend", false),
            ("def a(id)\n data[id][:busy] = true\nend", false),
            ("def a\n data[:busy] = true; keep\nend", false),
        ];
        for (code, expected) in cases {
            assert_eq!(only_sets_fixed_key(&parsed(code), 2), expected, "{code}");
        }
    }

    #[test]
    fn the_assigned_name_is_the_leftmost() {
        let cases = [
            ("  @cards ||= {}", Some("@cards")),
            ("A::LIST = Hash.new { |all, key| all[key] = [] }", Some("LIST")),
            ("Thread.current[:log] ||= []", Some(":log")),
            ("é[é] = []", None),
            ("list == []", None),
        ];
        for (line, expected) in cases {
            assert_eq!(assigned_name(&parsed(line), 1), expected, "{line}");
        }
    }
}
