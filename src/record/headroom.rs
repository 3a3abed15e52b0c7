//! Measures *headroom*, the memory that is left before a limit is reached, and says how much of it
//! each of the recorder's steps needs.
//!
//! A step without enough headroom is skipped, and `memory_guard` kills one that uses too much. The
//! limits are those of the machine and of the process's control groups. Only Linux reports them.

const MB: u64 = 1_000_000;
/// The least headroom at which a fork is killed. A busy process makes the kernel copy up to 1.5 GB
/// of shared pages a second, and a killed fork takes some hundredths of a second to release them.
const LEAST_RESERVE: u64 = 64 * MB;
/// What any dump needs: the fork's own allocations, such as the names, and the recorder's buffers.
const DUMP_OVERHEAD: u64 = 16 * MB;
/// About what an object takes in a dump's text, beside the contents of its string.
const TEXT_BYTES_AN_OBJECT: u64 = 500;
/// An upper bound on what the planner of a watch needs to compare dumps, and the agent to search
/// its heap.
const PLANNING_BYTES_AN_OBJECT: u64 = 200;

/// Where one version of control groups keeps its figures.
struct Layout {
    /// The controller's name in `/proc/PID/cgroup`, which is empty for version 2.
    controller: &'static str,
    mount: &'static str,
    limit_files: &'static [&'static str],
    usage_file: &'static str,
    /// The key in `memory.stat` for the limit of a group further up, which a container may not see
    /// itself. ECS sets only that limit.
    inherited_limit_key: Option<&'static str>,
    /// The keys in `memory.stat` for the page cache. It counts as used, but the kernel can drop it.
    cache_keys: [&'static str; 2],
    /// The keys for the parts of that cache which cannot be dropped at once, or which the program
    /// is running from.
    busy_cache_keys: [&'static str; 3],
}

const LAYOUTS: [Layout; 2] = [
    Layout {
        controller: "",
        mount: "/sys/fs/cgroup",
        // Above `memory.high` the process is not killed, but slowed to a crawl.
        limit_files: &["memory.max", "memory.high"],
        usage_file: "memory.current",
        inherited_limit_key: None,
        cache_keys: ["inactive_file", "active_file"],
        busy_cache_keys: ["file_dirty", "file_writeback", "file_mapped"],
    },
    Layout {
        controller: "memory",
        mount: "/sys/fs/cgroup/memory",
        limit_files: &["memory.limit_in_bytes"],
        usage_file: "memory.usage_in_bytes",
        inherited_limit_key: Some("hierarchical_memory_limit"),
        cache_keys: ["total_inactive_file", "total_active_file"],
        busy_cache_keys: ["total_dirty", "total_writeback", "total_mapped_file"],
    },
];

/// The bytes that can still be allocated before `process` meets a limit, which it may share with
/// others. It is `u64::MAX` where no limit is known.
pub fn bytes_for(process: u32) -> u64 {
    headroom_by(process, &|path| std::fs::read_to_string(path).unwrap_or_default())
}

/// `read` returns the text of one of the kernel's files, or an empty String if there is no such
/// file. Tests replace it.
fn headroom_by(process: u32, read: &dyn Fn(&str) -> String) -> u64 {
    let in_machine = number_after(&read("/proc/meminfo"), "MemAvailable:");
    let mut headroom = in_machine.map_or(u64::MAX, |kibibytes| kibibytes * 1024);
    let groups = read(&format!("/proc/{process}/cgroup"));
    let is_foreign = groups != read("/proc/self/cgroup");
    for line in groups.lines() {
        let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let is_named = |it: &&Layout| controllers.split(',').any(|name| name == it.controller);
        let Some(layout) = LAYOUTS.iter().find(is_named) else { continue };
        let groups = visible_groups(path).map(|group| format!("{}{group}", layout.mount));
        // From another container, a process's group can be seen only where its own container has
        // mounted it.
        let own_mount = is_foreign.then(|| format!("/proc/{process}/root{}", layout.mount));
        for group in groups.chain(own_mount) {
            headroom = headroom.min(layout.headroom_in(&group, read).unwrap_or(u64::MAX));
        }
    }
    headroom
}

/// The paths of a group and of all groups above it, relative to the mount. The empty path is
/// included, since in a container the mount can itself be the group.
fn visible_groups(path: &str) -> impl Iterator<Item = &str> {
    let path = path.trim_end_matches('/');
    path.match_indices('/').map(move |(end, _)| &path[..end]).chain([path])
}

fn number_after(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| words.next().filter(|&it| it == key).and(words.next()))?.parse().ok()
}

impl Layout {
    /// The headroom of the group in this directory, or `None` if it has no limit.
    fn headroom_in(&self, group: &str, read: &dyn Fn(&str) -> String) -> Option<u64> {
        let number_in = |file: &str| read(&format!("{group}/{file}")).trim().parse::<u64>().ok();
        let own_limit = self.limit_files.iter().filter_map(|file| number_in(file)).min()?;
        let stat = read(&format!("{group}/memory.stat"));
        let inherited_limit = self.inherited_limit_key.and_then(|key| number_after(&stat, key));
        let sum = |keys: &[&str]| keys.iter().filter_map(|it| number_after(&stat, it)).sum::<u64>();
        let droppable = sum(&self.cache_keys).saturating_sub(sum(&self.busy_cache_keys));
        let in_use = number_in(self.usage_file)?.saturating_sub(droppable);
        Some(own_limit.min(inherited_limit.unwrap_or(u64::MAX)).saturating_sub(in_use))
    }
}

/// The size of a process. Its methods give the headroom in bytes that each step needs.
#[derive(Clone, Copy, Default)]
pub struct MemoryNeeds {
    /// The process's memory without mapped files.
    pub own_bytes: u64,
    pub live_objects: u64,
}

impl MemoryNeeds {
    /// For a forced collection. That needs a mark stack, and turns the pages that a forked worker
    /// shares with its parent into private ones.
    pub fn collection(self) -> u64 {
        self.own_bytes / 4
    }

    /// The headroom that must always be left. A dump's fork or a planner is killed as soon as there
    /// is less.
    pub fn reserve(self) -> u64 {
        (self.own_bytes / 4).max(LEAST_RESERVE).min(self.own_bytes + DUMP_OVERHEAD)
    }

    /// For a dump from a fork. It is enough for an idle process, which copies 15% of its pages
    /// while its fork lives. A busy one copies up to 90%, and so may come down to the reserve and
    /// lose the dump.
    pub fn fork(self) -> u64 {
        self.reserve() + self.own_bytes / 4
    }

    /// For a dump from a fork that will never have to be killed, even if every page is copied.
    pub fn fully_copied_fork(self) -> u64 {
        self.reserve() + self.own_bytes + DUMP_OVERHEAD
    }

    /// For a dump that the process writes itself.
    pub fn dump_in_process(self) -> u64 {
        self.collection() + DUMP_OVERHEAD
    }

    /// The most objects whose dump fits into `headroom` as one String. Only half of the spare
    /// memory counts, because the String is copied as it grows.
    pub fn most_buffered_objects(self, headroom: u64) -> u64 {
        let text_bytes = headroom.saturating_sub(self.reserve()) / 2;
        text_bytes.saturating_sub(self.own_bytes) / TEXT_BYTES_AN_OBJECT
    }

    /// For planning a watch, or for another helper that reads this process's dumps.
    pub fn planner(self) -> u64 {
        self.reserve() + PLANNING_BYTES_AN_OBJECT * self.live_objects
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// The headroom in MiB, on a machine with 8,000 MiB free and these files. `{N}` stands for N
    /// MiB.
    fn headroom_with(groups: &str, files: &[(&str, &str)]) -> u64 {
        let in_bytes = |text: &str| {
            let parts = text.split(['{', '}']).enumerate();
            String::from_iter(parts.map(|(index, part)| match index % 2 {
                0 => part.to_owned(),
                _ => (part.parse::<u64>().unwrap() << 20).to_string(),
            }))
        };
        let read = |path: &str| match path {
            "/proc/meminfo" => "MemTotal: 9000000 kB\nMemAvailable:    8192000 kB\n".to_owned(),
            "/proc/7/cgroup" => groups.to_owned(),
            _ => {
                let file = files
                    .iter()
                    .find(|it| Path::new("/sys/fs/cgroup").join(it.0) == Path::new(path));
                file.map(|it| in_bytes(it.1)).unwrap_or_default()
            }
        };
        headroom_by(7, &read) >> 20
    }

    #[test]
    fn without_a_limit_the_machine_decides() {
        let files = [("memory.max", "max\n"), ("memory.current", "{900}\n")];
        assert_eq!(headroom_with("0::/\n", &files), 8_000);
    }

    #[test]
    fn an_ecs_container_has_the_limit_of_its_task() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.usage_in_bytes", "{1000}\n"),
            ("memory/memory.stat", "hierarchical_memory_limit {1024}\ntotal_inactive_file 0\n"),
        ];
        assert_eq!(headroom_with("9:memory:/ecs/task/container\n3:cpu:/ecs\n", &files), 24);
    }

    #[test]
    fn from_a_debug_container_the_limit_of_the_processs_own_container_counts() {
        let files = [
            ("memory.max", "max\n"),
            ("/proc/7/root/sys/fs/cgroup/memory.max", "{1024}\n"),
            ("/proc/7/root/sys/fs/cgroup/memory.current", "{1000}\n"),
        ];
        assert_eq!(headroom_with("0::/../cri-containerd-5f2a.scope\n", &files), 24);
    }

    #[test]
    fn clean_cache_is_room_even_if_it_is_active_but_dirty_or_mapped_cache_is_not() {
        let clean = "anon {900}\ninactive_file {100}\nactive_file {1000}\n";
        let busy = format!("{clean}file_dirty {{300}}\nfile_mapped {{50}}\n");
        for (stat, headroom) in [(clean, 1_148), (&busy, 798)] {
            let files =
                [("memory.max", "{2048}"), ("memory.current", "{2000}"), ("memory.stat", stat)];
            assert_eq!(headroom_with("0::/\n", &files), headroom);
        }
    }

    #[test]
    fn the_tightest_of_memory_high_and_the_groups_above_counts() {
        let mut files = vec![
            ("system.slice/shop.service/memory.max", "max\n"),
            ("system.slice/shop.service/memory.high", "{1024}\n"),
            ("system.slice/shop.service/memory.current", "{1000}\n"),
        ];
        assert_eq!(headroom_with("0::/system.slice/shop.service\n", &files), 24);
        files.extend([
            ("system.slice/memory.max", "{1500}"),
            ("system.slice/memory.current", "{1490}"),
        ]);
        assert_eq!(headroom_with("0::/system.slice/shop.service\n", &files), 10);
    }
}
