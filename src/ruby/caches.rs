//! How Ruby's cache classes state their limits. `record/agent/dumps/names.rb` saves these variables.

/// Instance variables that hold a limit: of Rails' `MemoryStore` and statement pools, `lru_redux`
/// and the like.
pub const LIMITS: [&str; 6] =
    ["@max_size", "@maxsize", "@max_entries", "@max_items", "@capacity", "@statement_limit"];
pub const BYTES_USED: [&str; 1] = ["@cache_size"];

/// Other classes have a `@max_size` too, such as that of an upload, which bounds none of their tables.
pub fn is_named_like_one(class: &str) -> bool {
    let class = class.to_lowercase();
    ["cache", "lru", "statementpool"].iter().any(|word| class.contains(word))
}

/// Whether every instance prunes itself at a number of bytes.
pub fn limits_its_bytes(class: &str) -> bool {
    class == "ActiveSupport::Cache::MemoryStore"
}
