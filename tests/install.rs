//! What the README's `cargo install --git` needs of the repository.

use std::path::{Path, PathBuf};

/// The manifests that cargo finds: it searches every directory but hidden ones and `target`.
fn manifests_under(directory: &Path) -> Vec<PathBuf> {
    let mut manifests = Vec::new();
    for entry in std::fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == "Cargo.toml" {
            manifests.push(entry.path());
        } else if entry.file_type().unwrap().is_dir() && !name.starts_with('.') && name != "target"
        {
            manifests.extend(manifests_under(&entry.path()));
        }
    }
    manifests
}

#[test]
fn cargo_install_has_only_one_package_to_choose_from() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(
        manifests_under(root),
        [root.join("Cargo.toml")],
        "put others in a hidden directory"
    );
}
