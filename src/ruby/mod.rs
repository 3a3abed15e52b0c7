//! What Ruby's paths and names mean: gems, application roots, class names.

mod app_root;
mod class_name;
mod source_file;

pub use class_name::without_addresses;
pub use source_file::SourceFile;
