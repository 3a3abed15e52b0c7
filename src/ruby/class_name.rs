//! Takes addresses out of class names, so that they read well and are the same in the next process.

/// Rewrites the `#<Class:0x000055d0>` that stands for an anonymous class or module in a name.
pub fn without_addresses(name: &str) -> String {
    let mut plain = String::new();
    let mut rest = name;
    while let Some((before, inside, after)) = anonymous_part(rest) {
        plain.push_str(before);
        plain.push_str(&format!("(anonymous {inside})"));
        rest = after;
    }
    plain + rest
}

fn anonymous_part(name: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = name.split_once("#<")?;
    let (inside, after) = rest.split_once('>')?;
    let (kind, address) = inside.rsplit_once(":0x")?;
    address.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some((before, kind, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_are_rewritten() {
        assert_eq!(without_addresses("#<Class:0x000055d0c2b53508>"), "(anonymous Class)");
        assert_eq!(without_addresses("#<Module:0x7f0a>::Inner"), "(anonymous Module)::Inner");
        assert_eq!(without_addresses("row#<users>"), "row#<users>");
    }
}
