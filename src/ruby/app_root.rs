//! Infers the directory that an application's own files are under. A dump does not record it.

use std::collections::{BTreeMap, BTreeSet};

/// What stands directly under the root of a Rails or Rack application.
const LANDMARKS: [&str; 14] = [
    "/app/models/",
    "/app/controllers/",
    "/app/views/",
    "/app/helpers/",
    "/app/jobs/",
    "/app/workers/",
    "/app/services/",
    "/app/mailers/",
    "/config/initializers/",
    "/config/application.rb",
    "/config/environment.rb",
    "/config/routes.rb",
    "/config.ru",
    "/vendor/bundle/",
];

/// Directories that are part of a file's name in its project, and so never a root.
const INNER_DIRECTORIES: [&str; 6] = ["lib", "bin", "config", "spec", "test", "script"];

pub struct AppRoots {
    /// Each ends in a slash. Sorted, so an outer root comes before an engine inside it.
    roots: BTreeSet<String>,
    /// Those of `roots` that are no guess.
    by_landmark: BTreeSet<String>,
}

impl AppRoots {
    /// `paths` are all known files, each with whether it is the application's own.
    pub fn infer<'a>(paths: impl Iterator<Item = (&'a str, bool)> + Clone) -> Self {
        let roots = paths.clone().filter_map(|(path, is_app)| landmark_root(path, is_app));
        let by_landmark: BTreeSet<String> = roots.map(str::to_owned).collect();
        let mut known = Self { roots: by_landmark.clone(), by_landmark };

        // For the other files, the root is the directory shared by all under one top directory.
        let mut shared: BTreeMap<&str, &str> = BTreeMap::new();
        for (path, _) in
            paths.filter(|&(path, is_app)| is_app && root_of(&known.roots, path).is_none())
        {
            let is_absolute = path.starts_with('/') || path.get(1..3) == Some(":/");
            if let (true, Some(top), Some(end)) =
                (is_absolute, path.split('/').nth(1), path.rfind('/'))
            {
                let directory = &path[..=end];
                let so_far = shared.entry(top).or_insert(directory);
                *so_far = common_directory(so_far, directory);
            }
        }
        let fallbacks =
            shared.into_values().map(above_inner_directory).filter(|root| root.len() > 1);
        known.roots.extend(fallbacks.map(str::to_owned));
        known
    }

    /// Fingerprints and baselines have this, so it must not change.
    pub fn shorten<'a>(&self, path: &'a str) -> &'a str {
        inside(root_of(&self.roots, path), path)
    }

    /// The same, unless a guess such as `/usr/` lies around the real root.
    pub fn shorten_to_show<'a>(&self, path: &'a str) -> &'a str {
        inside(root_of(&self.by_landmark, path).or(root_of(&self.roots, path)), path)
    }
}

fn inside<'a>(root: Option<&str>, path: &'a str) -> &'a str {
    let inside = &path[root.map_or(0, str::len)..];
    inside.strip_prefix("./").unwrap_or(inside)
}

fn root_of<'a>(roots: &BTreeSet<String>, path: &'a str) -> Option<&'a str> {
    path.match_indices('/').map(|(slash, _)| &path[..=slash]).find(|it| roots.contains(*it))
}

/// The root that a release directory or one of the [`LANDMARKS`] in `path` shows. A library's path
/// shows it only through `/vendor`.
fn landmark_root(path: &str, is_app: bool) -> Option<&str> {
    let landmarks = LANDMARKS.iter().filter(|landmark| is_app || landmark.starts_with("/vendor"));
    let release = release_directory(path).filter(|_| is_app);
    let end = release.or_else(|| landmarks.filter_map(|landmark| path.find(landmark)).min())?;
    (end > 0).then(|| &path[..=end])
}

/// The offset of the slash that ends Capistrano's `releases/20240101120000`.
fn release_directory(path: &str) -> Option<usize> {
    let start = path.find("/releases/")? + "/releases/".len();
    let length = path[start..].find('/')?;
    let name = &path[start..start + length];
    name.bytes().any(|byte| byte.is_ascii_digit()).then_some(start + length)
}

fn common_directory<'a>(first: &'a str, second: &str) -> &'a str {
    let same = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
    let end = first.as_bytes()[..same].iter().rposition(|&byte| byte == b'/');
    &first[..end.map_or(0, |slash| slash + 1)]
}

fn above_inner_directory(directory: &str) -> &str {
    let inner =
        INNER_DIRECTORIES.iter().filter_map(|name| directory.rfind(&format!("/{name}/"))).max();
    inner.map_or(directory, |slash| &directory[..=slash])
}
