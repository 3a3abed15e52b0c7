//! What is known of the structures of Ruby and of common frameworks: collections that grow for a
//! reason of their own. Each row says how to recognise one, what that means, and what to do about it.

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Known {
    /// Saved facts refer to a row by this.
    pub name: &'static str,
    /// The holder is, or is a collection of, something whose class or name ends in one of these.
    /// With none, any owner will do.
    owners: &'static [&'static str],
    /// The class of its members, or of what those hold. With none, any members will do.
    members: &'static [&'static str],
    pub nature: Nature,
    /// A sentence with no capital and no full stop.
    pub reason: &'static str,
    pub advice: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nature {
    /// It stops growing by itself.
    Bounded,
    /// It is emptied when its request or job ends, which may be never.
    UntilWorkEnds,
    /// It can leak, but every new method fills it too, so two dumps never show that it does.
    FillsWithCode,
    /// It is judged like any other holder, and the row only explains it.
    Unbounded,
}

/// The owner of a table that Ruby code cannot see.
pub const THE_VM: &str = "the VM";

pub const QUERY_CACHE: Known = Known {
    name: "query cache",
    owners: &["Adapter", "QueryCache::Store"],
    members: &["ActiveRecord::Result"],
    nature: Nature::UntilWorkEnds,
    reason: "Active Record's query cache keeps the result of each read until the request or job ends",
    advice: Some(
        "Wrap a long loop of reads in `Model.uncached { ... }`, so that Active Record's query cache does not keep each result.",
    ),
};

const TABLE: &[Known] = &[
    QUERY_CACHE,
    Known {
        name: "generated methods",
        owners: &[
            "::GeneratedAttributeMethods",
            "::GeneratedAssociationMethods",
            "::GeneratedRelationMethods",
        ],
        members: &[],
        nature: Nature::Bounded,
        reason: "Active Record defines a model's methods once, when it is first used",
        advice: None,
    },
    Known {
        name: "statement pool",
        owners: &["::StatementPool"],
        members: &[],
        nature: Nature::Bounded,
        reason: "bounded by statement_limit in database.yml, 1,000 by default",
        advice: None,
    },
    Known {
        name: "list of tests",
        owners: &["RSpec::Core::Reporter", "RSpec::Core::Profiler"],
        members: &[],
        nature: Nature::Bounded,
        reason: "RSpec lists each example that has run, for its summary",
        advice: None,
    },
    Known {
        name: "symbols",
        owners: &[THE_VM],
        members: &["Symbol", "String"],
        nature: Nature::FillsWithCode,
        reason: "Ruby keeps the name of every method and variable that was ever defined",
        advice: None,
    },
    Known {
        name: "call caches",
        owners: &[],
        members: &["IMEMO callcache", "IMEMO callinfo"],
        nature: Nature::Unbounded,
        reason: "before Ruby 3.4, each eval of a call with keywords leaves a cache on the class that is called",
        advice: Some(
            "Compile the template or the string once, into a method, instead of evaluating it for each use. Or upgrade to Ruby 3.4.",
        ),
    },
];

/// The row for a holder with this owner, most of whose members are or hold one of `member_classes`.
pub fn recognise(owner: &str, member_classes: &[&str]) -> Option<&'static Known> {
    TABLE.iter().find(|row| {
        (row.owners.is_empty() || row.owners.iter().any(|it| owner.ends_with(it)))
            && (row.members.is_empty() || row.members.iter().any(|it| member_classes.contains(it)))
    })
}

pub fn named(name: &str) -> Option<&'static Known> {
    TABLE.iter().find(|row| row.name == name)
}

/// Whether a backtrace with a frame in this file is of work for which Rails turns the query cache on.
pub fn runs_under_query_cache(file: &str) -> bool {
    ["/active_record/", "/active_job/", "/action_controller/"].iter().any(|it| file.contains(it))
}
