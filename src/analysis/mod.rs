//! One file per question. Each takes what `heap` built and returns plain data for `render`.

pub mod filter;
pub mod flame_tree;
pub mod generation_sites;
pub mod generations;
pub mod grouping;
pub mod heap_flame;
pub mod population;
pub mod shapes;
pub mod strings;
pub mod top;
