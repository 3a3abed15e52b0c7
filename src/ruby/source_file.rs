//! Works out whose code a path is, and a short name for it that is the same on any machine.

use rustc_hash::FxHashMap;

use super::app_root::AppRoots;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Package {
    App,
    /// `version` is a commit for a git gem, and missing for a copied or system-wide one.
    Gem {
        name: String,
        version: Option<String>,
    },
    /// The core and the standard library.
    Ruby,
}

impl Package {
    /// `activerecord`, `ruby` or `app`.
    pub fn name(&self) -> &str {
        match self {
            Self::App => "app",
            Self::Gem { name, .. } => name,
            Self::Ruby => "ruby",
        }
    }

    /// `activerecord-7.1.3`, `ruby` or `app`.
    pub fn label(&self) -> String {
        match self {
            Self::Gem { name, version: Some(version) } => format!("{name}-{version}"),
            _ => self.name().to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFile {
    /// As in the input.
    pub path: String,
    pub package: Package,
    /// The path without the directories that differ between machines.
    pub short: String,
    /// What reports show: `short`, unless whole paths were asked for or two files would look alike.
    pub shown: String,
}

impl SourceFile {
    /// A stand-in path for `redact --paths`. It has the same package and short name, and none of the
    /// real directories above them.
    pub fn anonymous_path(&self) -> String {
        let ((prefix, path, suffix), short) = (unwrap(&self.path), unwrap(&self.short).1);
        let path = with_slashes(path);
        let is_same = |tail: &&str| {
            library(tail).is_some_and(|it| (&it.0, it.1.as_str()) == (&self.package, short))
        };
        let mut tails = path.rmatch_indices('/').map(|(start, _)| &path[start..]);
        let hidden = match tails.find(is_same) {
            Some(tail) => tail.to_owned(),
            None if short.starts_with(['/', '.']) || short.contains(":/") => {
                format!("/srv/app/{}", short.rsplit('/').next().unwrap_or_default())
            }
            None if short == path => path.clone(),
            None => format!("/srv/app/{short}"),
        };
        format!("{prefix}{hidden}{suffix}")
    }

    /// `short` without a gem's version or an `eval`'s line, so that it survives upgrades and edits.
    pub fn without_version(&self) -> String {
        let (prefix, short, _) = unwrap(&self.short);
        format!("{prefix}{}", short.replacen(&self.package.label(), self.package.name(), 1))
    }

    /// Takes all of a process's paths at once, since together they show where the application lives.
    pub fn describe_all(paths: Vec<String>, full_paths: bool) -> Vec<Self> {
        let plain: Vec<String> = paths.iter().map(|path| with_slashes(unwrap(path).1)).collect();
        let libraries: Vec<_> = plain.iter().map(|path| library(path)).collect();
        let is_app = libraries.iter().map(Option::is_none);
        let roots = AppRoots::infer(plain.iter().map(String::as_str).zip(is_app));
        let mut files: Vec<Self> = (paths.into_iter().zip(&plain).zip(libraries))
            .map(|((path, plain), library)| {
                let (prefix, _, suffix) = unwrap(&path);
                let is_rubys = prefix == "<internal:" || is_installed_command(plain);
                let owner = if is_rubys { Package::Ruby } else { Package::App };
                let shown =
                    library.as_ref().map_or_else(|| roots.shorten_to_show(plain), |it| &it.1);
                let shown = format!("{prefix}{shown}{suffix}");
                let (package, short) =
                    library.unwrap_or_else(|| (owner, roots.shorten(plain).to_owned()));
                Self { short: format!("{prefix}{short}{suffix}"), shown, path, package }
            })
            .collect();
        let mut uses: FxHashMap<String, usize> = FxHashMap::default();
        for file in &files {
            *uses.entry(file.shown.clone()).or_default() += 1;
        }
        for file in files.iter_mut().filter(|file| full_paths || uses[&file.shown] > 1) {
            file.shown.clone_from(&file.path);
        }
        files
    }
}

/// Splits `(eval at PATH:8)` and `<internal:PATH>` around their path.
fn unwrap(path: &str) -> (&str, &str, &str) {
    for (prefix, last) in [("(eval at ", ':'), ("<internal:", '>')] {
        if let Some(rest) = path.strip_prefix(prefix)
            && let Some(end) = rest.rfind(last)
        {
            return (prefix, &rest[..end], &rest[end..]);
        }
    }
    ("", path, "")
}

/// RubyGems' stub for a gem's command, such as `/usr/bin/puma`. It is on every stack of a server.
fn is_installed_command(path: &str) -> bool {
    let mut directories = ["/usr/bin/", "/usr/local/bin/", "/usr/local/bundle/bin/"].iter();
    directories.any(|it| path.strip_prefix(it).is_some_and(|name| !name.contains(['/', '.'])))
}

fn with_slashes(path: &str) -> String {
    let is_windows = path.get(1..3) == Some(":\\");
    if is_windows { path.replace('\\', "/") } else { path.to_owned() }
}

/// The package and short name of a path inside a gem or Ruby itself; `None` for the application's.
/// The innermost library directory wins, because version managers nest one in another.
fn library(path: &str) -> Option<(Package, String)> {
    let parts: Vec<&str> = path.split('/').collect();
    let from = |index: usize| parts[index..].join("/");
    (1..parts.len().saturating_sub(1)).rev().find_map(|index| {
        let above = |levels: usize| index.checked_sub(levels).map_or("", |index| parts[index]);
        let directory = parts[index];
        let holds_gems = above(1) == "gems"
            || above(3) == "extensions"
            || (above(2), above(1)) == ("vendor", "cache");
        if let Some(gem) = versioned_gem(directory).filter(|_| holds_gems) {
            Some((gem, from(index)))
        } else if (above(2), above(1)) == ("vendor", "gems") {
            Some((Package::Gem { name: directory.to_owned(), version: None }, from(index)))
        } else if directory == "vendor_ruby" {
            let has_version = is_ruby_version(parts[index + 1]) && index + 2 < parts.len();
            let inside = index + 1 + usize::from(has_version);
            let name = parts[inside].trim_end_matches(".rb").to_owned();
            let package = if name == "rubygems" {
                Package::Ruby
            } else {
                Package::Gem { name, version: None }
            };
            Some((package, format!("vendor_ruby/{}", from(inside))))
        } else if matches!(above(1), "ruby" | "site_ruby")
            && is_ruby_version(directory)
            && above(2) != "bundle"
        {
            Some((Package::Ruby, format!("ruby/{}", from(index + 1))))
        } else {
            None
        }
    })
}

/// `rack-3.0.10`, `nokogiri-1.16.0-x86_64-linux`, or a git checkout such as `rails-0a1b2c3d4e5f`.
fn versioned_gem(directory: &str) -> Option<Package> {
    directory.match_indices('-').find_map(|(dash, _)| {
        let version = directory[dash + 1..].split('-').next()?;
        let is_release = version.starts_with(|first: char| first.is_ascii_digit())
            && (version.contains('.') || dash + 1 + version.len() == directory.len());
        let is_commit = version.len() == 12 && version.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_release || is_commit).then(|| Package::Gem {
            name: directory[..dash].to_owned(),
            version: Some(version.to_owned()),
        })
    })
}

fn is_ruby_version(directory: &str) -> bool {
    matches!(directory.as_bytes(), [b'0'..=b'9', b'.', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_command_neither_is_the_application_nor_moves_its_root() {
        let paths = ["/usr/bin/puma", "/usr/share/shop/app/models/cart.rb"].map(str::to_owned);
        let files = SourceFile::describe_all(paths.into(), false);
        assert_eq!((&files[0].package, &*files[1].shown), (&Package::Ruby, "app/models/cart.rb"));
    }

    fn describe(paths: &[&str]) -> Vec<SourceFile> {
        SourceFile::describe_all(paths.iter().map(|&path| path.to_owned()).collect(), false)
    }

    fn shown(paths: &[&str]) -> Vec<String> {
        describe(paths).into_iter().map(|file| file.shown).collect()
    }

    #[test]
    fn libraries_are_named_the_same_wherever_they_are_installed() {
        let cases = [
            (
                "/srv/app/vendor/bundle/ruby/3.3.0/gems/rack-3.0.10/lib/rack.rb",
                "rack-3.0.10",
                "rack-3.0.10/lib/rack.rb",
            ),
            (
                "/home/a/.rvm/gems/ruby-3.1.2/gems/redis-client-0.21.1/lib/a.rb",
                "redis-client-0.21.1",
                "redis-client-0.21.1/lib/a.rb",
            ),
            (
                "/b/gems/nokogiri-1.16.0-x86_64-linux/lib/a.rb",
                "nokogiri-1.16.0",
                "nokogiri-1.16.0-x86_64-linux/lib/a.rb",
            ),
            ("/b/gems/http-2-0.11.0/lib/a.rb", "http-2-0.11.0", "http-2-0.11.0/lib/a.rb"),
            (
                "/b/bundler/gems/rails-ab12cd34ef56/x/a.rb",
                "rails-ab12cd34ef56",
                "rails-ab12cd34ef56/x/a.rb",
            ),
            ("/srv/shop/vendor/gems/billing/lib/a.rb", "billing", "billing/lib/a.rb"),
            ("/usr/lib/ruby/vendor_ruby/rack/utils.rb", "rack", "vendor_ruby/rack/utils.rb"),
            ("/u/.asdf/installs/ruby/3.2.2/lib/ruby/3.2.0/net/http.rb", "ruby", "ruby/net/http.rb"),
            ("C:\\Ruby33\\lib\\ruby\\3.3.0\\set.rb", "ruby", "ruby/set.rb"),
            ("<internal:kernel>", "ruby", "<internal:kernel>"),
            (
                "<internal:/usr/lib/ruby/3.1.0/rubygems/require.rb>",
                "ruby",
                "<internal:ruby/rubygems/require.rb>",
            ),
            (
                "(eval at /b/gems/erubi-1.12.0/lib/erubi.rb:8)",
                "erubi-1.12.0",
                "(eval at erubi-1.12.0/lib/erubi.rb:8)",
            ),
            ("(eval)", "app", "(eval)"),
            ("", "app", ""),
        ];
        for (path, package, short) in cases {
            let file = &describe(&[path])[0];
            assert_eq!((file.package.label().as_str(), file.short.as_str()), (package, short));
        }
    }

    #[test]
    fn an_application_reads_the_same_under_any_root() {
        let inside = [
            "app/models/post.rb",
            "lib/tasks/a.rb",
            "config/routes.rb",
            "engines/pay/app/models/card.rb",
        ];
        for root in [
            "/app",
            "/srv/app",
            "/var/www/shop/releases/20240101120000",
            "/Users/dev/my app",
            "C:/shop",
        ] {
            let paths = inside.map(|path| format!("{root}/{path}"));
            assert_eq!(shown(&paths.each_ref().map(String::as_str)), inside, "{root}");
        }
    }

    #[test]
    fn a_script_loses_its_directory_but_not_lib() {
        assert_eq!(
            shown(&["/home/a/tool/run.rb", "/home/a/tool/lib/b.rb", "./c.rb"]),
            ["run.rb", "lib/b.rb", "c.rb"]
        );
        assert_eq!(shown(&["/home/a/tool/lib/b.rb"]), ["lib/b.rb"]);
    }

    #[test]
    fn files_that_would_look_alike_are_shown_whole() {
        let paths = ["/w/releases/1/app/models/a.rb", "/w/releases/2/app/models/a.rb"];
        assert_eq!(shown(&paths), paths);
    }
}
