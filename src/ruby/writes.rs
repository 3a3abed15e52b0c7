//! What one line of Ruby does with a variable, as far as its text shows. This is no parser: what it
//! finds is either checked by a watch, or shown as read rather than seen.

const WRITING_METHODS: &str = "add add? append compute compute_if_absent concat deep_merge! enq \
    fetch_or_store get_and_set insert merge! merge_pair prepend print printf push put \
    put_if_absent puts replace reverse_merge! set store unshift update write";
/// These write to a cache, a Set, a logger or a registry, but not to an Array or a Hash.
const DOUBTFUL_METHODS: &str = "fetch merge debug info warn error register subscribe";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// It gets its first value: `@list = []`.
    Setup,
    Mention,
    /// It gets a value from elsewhere, which may be a longer copy: `@list = copy`.
    Assignment,
    /// Something is put into it, or into what it holds: `@list << item`.
    Write,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The line without its comment.
fn code(line: &str) -> &str {
    let line = line.trim();
    if line.starts_with('#') { "" } else { line.split(" # ").next().unwrap_or(line) }
}

/// The text before and after each occurrence of `name` as a whole word.
pub fn occurrences<'a>(line: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let line = code(line);
    let parts =
        line.match_indices(name).map(move |(at, _)| (&line[..at], &line[at + name.len()..]));
    parts.filter(move |(before, after)| {
        let is_joined = |it: char| is_word(it) || it == '@' || it == '$';
        let is_scope = name.starts_with(':') && before.ends_with(':');
        let is_longer = after.starts_with(|it| is_word(it) || it == '?' || it == '!');
        !before.ends_with(is_joined) && !is_scope && !is_longer
    })
}

/// The most that the line does with `name`: a variable, a constant, a method or a `:key`.
pub fn use_of(line: &str, name: &str) -> Option<Use> {
    occurrences(line, name).map(|(_, after)| use_before(after, name)).max()
}

fn use_before(mut rest: &str, name: &str) -> Use {
    let mut index = None;
    loop {
        rest = rest.trim_start_matches([' ', ']', ')', '&']);
        if rest.starts_with(['[', '(']) {
            let (group, after) = split_group(rest);
            (index, rest) = (Some(group).filter(|it| it.starts_with('[')).or(index), after);
        } else if let Some(after) = default_in_brackets(rest) {
            rest = after;
        } else {
            break;
        }
    }
    if is_writing_call(rest, &[WRITING_METHODS]) {
        return Use::Write;
    }
    let Some(value) = assigned(rest) else { return Use::Mention };
    let is_extended = occurrences(value, name).next().is_some();
    match index {
        Some(index) if !is_literal(&index[1..]) || is_extended => Use::Write,
        Some(_) => Use::Mention,
        None if rest.starts_with("||=") => Use::Mention,
        None if is_extended => Use::Write,
        None if is_fresh(value) || name.starts_with(char::is_uppercase) => Use::Setup,
        None => Use::Assignment,
    }
}

/// The bracketed group that `text` begins with, and the rest.
fn split_group(text: &str) -> (&str, &str) {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        depth += i64::from(b"[({".contains(&byte)) - i64::from(b"])}".contains(&byte));
        if depth == 0 {
            return text.split_at(at + 1);
        }
    }
    (text, "")
}

/// What follows the `||= [])` of `(@list ||= []) << item`.
fn default_in_brackets(text: &str) -> Option<&str> {
    let mut rest = text.strip_prefix("||=")?;
    loop {
        let at = rest.find(['[', '(', '{', ')'])?;
        if let Some(after) = rest[at..].strip_prefix(')') {
            return Some(after).filter(|it| it.trim_start().starts_with(['<', '[', '.']));
        }
        rest = split_group(&rest[at..]).1;
    }
}

fn is_writing_call(text: &str, methods: &[&str]) -> bool {
    let method = text.strip_prefix('.').map(|call| {
        call.split(|it: char| !is_word(it) && it != '?' && it != '!').next().unwrap_or(call)
    });
    ["<<", "+=", "|="].iter().any(|it| text.starts_with(it))
        || method.is_some_and(|it| {
            methods.iter().flat_map(|list| list.split(' ')).any(|name| name == it)
        })
}

fn assigned(text: &str) -> Option<&str> {
    let value = text.strip_prefix("||=").or(text.strip_prefix('='))?;
    (!value.starts_with(['=', '~', '>'])).then(|| value.trim_start())
}

/// A key that is always the same cannot make a Hash grow.
fn is_literal(key: &str) -> bool {
    key.starts_with([':', '"', '\'']) && !key.contains("#{") && !key.contains('+')
}

fn is_fresh(value: &str) -> bool {
    let is_new = value.split('(').next().is_some_and(|it| it.contains(".new"));
    ["[]", "{}", "nil", "\"", "'", "+\""].iter().any(|it| value.starts_with(it))
        || (is_new && !value.contains('@'))
}

/// Whether the line puts something into anything.
pub fn has_write(line: &str) -> bool {
    let line = code(line);
    let is_write_at = |(at, found): (usize, &str)| match found {
        "]" => assigned(line[at + 1..].trim_start()).is_some(),
        _ => {
            !line[at..].starts_with("<<~")
                && is_writing_call(&line[at..], &[WRITING_METHODS, DOUBTFUL_METHODS])
        }
    };
    line.match_indices([']', '.', '<', '+', '|']).any(is_write_at)
}

/// The variable, constant or `:key` that the line first assigns to.
pub fn assigned_name(line: &str) -> Option<&str> {
    let line = code(line);
    let operator = line
        .match_indices(['=', '|'])
        .find(|(at, _)| line[..*at].ends_with(' ') && assigned(&line[*at..]).is_some())?;
    let target = line[..operator.0].trim_end();
    let is_key = target.ends_with(']');
    let target = target.trim_end_matches(']');
    let name = target.rsplit(|it| !(is_word(it) || it == '@' || it == '$')).next()?;
    let with_colon = target.len().checked_sub(name.len() + 1).and_then(|at| target.get(at..));
    if is_key { with_colon.filter(|it| it.starts_with(':')) } else { Some(name) }
        .filter(|_| !name.is_empty())
}

/// The method that the line defines.
pub fn defined_name(line: &str) -> Option<&str> {
    let (_, rest) = occurrences(line, "def").next()?;
    let name = rest.trim_start().split(['(', ' ', ';']).next()?;
    name.rsplit('.').next()
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_told_from_reads() {
        let cases = [
            ("LIST << block # LIST", "LIST", Some(Use::Write)),
            ("# LIST << block", "LIST", None),
            ("BLOCKLIST << x", "LIST", None),
            ("@@list << x", "@list", None),
            ("LIST = []", "LIST", Some(Use::Setup)),
            ("@list = Hash.new { |all, key| all[key] = [] }", "@list", Some(Use::Setup)),
            ("@list ||= {}", "@list", Some(Use::Mention)),
            ("@list[[a, b[1]]] ||= find(a)", "@list", Some(Use::Write)),
            ("@list[key] == 1", "@list", Some(Use::Mention)),
            ("@list[:fixed] = 1", "@list", Some(Use::Mention)),
            ("@list[topic].push(x)", "@list", Some(Use::Write)),
            ("(@list ||= Set.new([1])) << x", "@list", Some(Use::Write)),
            ("(@list[a] ||= {})[b] = x", "@list", Some(Use::Write)),
            ("@list[a] ||= find(a)", "@list", Some(Use::Write)),
            ("@list += [x]", "@list", Some(Use::Write)),
            ("@list = @list.merge(a => 1)", "@list", Some(Use::Write)),
            ("@list = copy", "@list", Some(Use::Assignment)),
            ("(Thread.current[:log] ||= []) << x", ":log", Some(Use::Write)),
            ("Thread.current[:log] ||= []", ":log", Some(Use::Mention)),
            ("Audit::log << x", ":log", None),
            ("é = @list[é", "@list", Some(Use::Mention)),
        ];
        for (line, name, expected) in cases {
            assert_eq!(use_of(line, name), expected, "{line}");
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
            assert_eq!(assigned_name(line), expected, "{line}");
        }
    }
}
