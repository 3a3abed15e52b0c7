//! Reads lines of the program's source where it is at hand. A dump can name any path, so only
//! regular files of Ruby code are opened.

use std::path::{Path, PathBuf};

use super::source_file::SourceFile;

const EXTENSIONS: [&str; 11] =
    ["rb", "rake", "ru", "erb", "haml", "slim", "jbuilder", "builder", "gemspec", "thor", "rbw"];
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Where to look for source files.
#[derive(Clone, Debug, Default)]
pub struct SourceRoots(pub Vec<SourceRoot>);

/// `DIR`, or `PREFIX=DIR` for paths that begin with `PREFIX`.
#[derive(Clone, Debug)]
pub struct SourceRoot {
    prefix: Option<String>,
    directory: PathBuf,
}

impl std::str::FromStr for SourceRoot {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (prefix, directory) = match text.split_once('=') {
            Some((prefix, directory)) if !Path::new(text).is_dir() => {
                (Some(prefix.to_owned()), directory)
            }
            _ => (None, text),
        };
        if !Path::new(directory).is_dir() {
            return Err(format!("{directory} is not a directory; expected DIR, or PREFIX=DIR"));
        }
        Ok(Self { prefix, directory: directory.into() })
    }
}

impl SourceRoot {
    fn path_of(&self, file: &SourceFile) -> Option<PathBuf> {
        Some(self.directory.join(match &self.prefix {
            Some(prefix) => Path::new(&file.path).strip_prefix(prefix).ok()?,
            None => Path::new(&file.short),
        }))
    }
}

impl SourceRoots {
    pub fn read(&self, file: &SourceFile) -> Option<Vec<String>> {
        Some(self.text(file)?.lines().map(str::to_owned).collect())
    }

    /// From the first root that has the file, else from its own path, else from the current directory.
    pub fn text(&self, file: &SourceFile) -> Option<String> {
        let here = [&file.path, &file.short].map(PathBuf::from);
        let under_roots = self.0.iter().filter_map(|root| root.path_of(file));
        under_roots.chain(here).find_map(|path| read_ruby(&path))
    }

    /// One line of the file, without its indentation, and cut if it is long.
    pub fn line(&self, file: &SourceFile, line: i64) -> Option<String> {
        const MAX_CHARS: usize = 160;
        let lines = self.read(file)?;
        let text = lines.get(usize::try_from(line).ok()?.checked_sub(1)?)?.trim();
        let more = if text.chars().count() > MAX_CHARS { "…" } else { "" };
        Some(text.chars().take(MAX_CHARS).collect::<String>() + more)
            .filter(|text| !text.is_empty())
    }
}

fn read_ruby(path: &Path) -> Option<String> {
    // A link named like Ruby code can lead to anything.
    let path = path.canonicalize().ok()?;
    let metadata = path.metadata().ok()?;
    let is_ruby = EXTENSIONS.contains(&path.extension()?.to_str()?);
    if !is_ruby || !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim_start_matches('\u{FEFF}').to_owned())
}
