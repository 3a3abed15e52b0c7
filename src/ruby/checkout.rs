//! Finds a file of the application in the repository that heapscope runs in.

use std::path::{Path, PathBuf};

use super::SourceFile;

pub struct Checkout {
    root: PathBuf,
    working_directory: PathBuf,
}

impl Checkout {
    pub fn here() -> Self {
        let working_directory = Path::new(".").canonicalize().unwrap_or_default();
        let by_git = working_directory.ancestors().find(|it| it.join(".git").exists());
        let by_github = || Path::new(&std::env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok();
        let root = by_git.map(Path::to_owned).or_else(by_github);
        Self { root: root.unwrap_or_else(|| working_directory.clone()), working_directory }
    }

    /// The path from the repository's root. A program that ran elsewhere, as in a container, is looked
    /// for in the working directory, in the root, and then in the root's only directory that has the file.
    pub fn path_of(&self, file: &SourceFile) -> String {
        let here = [&file.path, &file.short].map(|path| self.working_directory.join(path));
        let mut likely = here.into_iter().chain([self.root.join(&file.short)]);
        let found = likely.find_map(|path| self.inside(&path)).or_else(|| {
            let directories = std::fs::read_dir(&self.root).ok()?.flatten();
            let mut all = directories.filter_map(|it| self.inside(&it.path().join(&file.short)));
            all.next().filter(|_| all.next().is_none())
        });
        found.unwrap_or_else(|| file.short.clone())
    }

    fn inside(&self, path: &Path) -> Option<String> {
        Some(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_str()?.to_owned())
    }
}
