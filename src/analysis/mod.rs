//! One file per question. Each takes what `heap` built and returns plain data for `render`.

pub mod accumulation;
pub mod filter;
pub mod flame_tree;
pub mod fragmentation;
pub mod generation_sites;
pub mod generations;
pub mod grouping;
pub mod heap_diff;
pub mod heap_flame;
pub mod holder;
pub mod identity;
pub mod inspect;
pub mod leaks;
pub mod matching;
pub mod naming;
pub mod path_tree;
pub mod population;
pub mod profile;
pub mod retained_flame;
pub mod retained_top;
pub mod shapes;
pub mod strings;
pub mod summary;
pub mod top;
pub mod trend;
pub mod why;
