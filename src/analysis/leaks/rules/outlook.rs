//! What can be said of one holder, and why.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Bounded(Bound),
    Undecided,
    Leak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    CodeLoading,
    /// All members are young, like those of a request or a batch in progress.
    Recent,
    NotGrowing,
    LevellingOff,
    /// Many like collections, none longer than a limit.
    Capped,
    Churning,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::CodeLoading => "code loading",
            Self::Recent => "recent",
            Self::NotGrowing => "no longer growing",
            Self::LevellingOff => "levelling off",
            Self::Capped => "capped",
            Self::Churning => "churning",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub outlook: Outlook,
    /// Sentences without their capital and full stop.
    pub evidence: Vec<String>,
}

impl Judgement {
    pub fn leak(evidence: impl Into<String>) -> Self {
        Self { outlook: Outlook::Leak, evidence: vec![evidence.into()] }
    }

    pub fn undecided(evidence: impl Into<String>) -> Self {
        Self { outlook: Outlook::Undecided, evidence: vec![evidence.into()] }
    }

    pub fn bounded(bound: Bound) -> Self {
        Self { outlook: Outlook::Bounded(bound), evidence: Vec::new() }
    }
}
