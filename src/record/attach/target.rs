//! A running Ruby process as seen from outside: access to its memory, and the addresses that
//! `injection` and `borrow` need. Opening a [`Target`] only reads, and changes nothing in the
//! process.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::read::elf::ElfFile64;
use object::{
    Endianness, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, ReadCache, RelocationTarget,
};

use super::cpu::{Cpu, Native};
use super::obstacle::Obstacle;
use crate::record::system;

/// The beginnings of the file names of the system's own libraries, which make system calls on
/// behalf of all other code.
const SYSTEM_LIBRARIES: [&str; 5] = ["libc.so", "libc-", "libpthread", "ld-", "[vdso]"];
const OLDEST_RUBY: [u32; 2] = [2, 7];
/// A process with a lower `ulimit -f` is refused. Most of the files that the agent posts have a few
/// kB, and it drops any that is over the limit.
const LEAST_FILE_LIMIT_BYTES: u64 = 16 << 10;

pub struct Target {
    pub process: u32,
    /// The open `/proc/PID/mem`. It stays tied to the program that ran when it was opened. So after
    /// an `exec`, or once the id has gone to another process, nothing can be written through it.
    memory: File,
    pub ruby: Ruby,
    /// The address of instructions that make the system call `rt_sigreturn`.
    pub signal_return: u64,
}

/// The addresses of Ruby's functions and variables in the process.
pub struct Ruby {
    /// All of libruby, or of the program that it is linked into.
    pub image: Range<u64>,
    /// The function `rb_postponed_job_register_one`.
    pub register_job: u64,
    /// The function `rb_eval_string`.
    pub eval_string: u64,
    /// The variable `rb_argv0`, which is set once Ruby is ready to run code.
    pub program_name: u64,
    /// The variable that points to the VM. Ruby does not export it from 3.3 on.
    pub vm: Option<u64>,
    /// The words in which the dynamic linker has stored the addresses of the C library's
    /// `sigaction` and `mmap`.
    pub sigaction_slot: u64,
    pub mmap_slot: u64,
    /// The variable `ruby_api_version`, which begins with the major and minor version in 32 bits
    /// each.
    api_version: u64,
}

/// One line of `/proc/PID/maps`.
pub struct Mapping {
    pub addresses: Range<u64>,
    is_code: bool,
    is_start_of_file: bool,
    path: String,
}

pub fn mappings(process: u32) -> io::Result<Vec<Mapping>> {
    let bytes = fs::read(format!("/proc/{process}/maps"))?;
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(Mapping::of_line).collect())
}

/// The process's `ulimit -f` in bytes, or `None` if it has no limit.
fn file_size_limit(process: u32) -> Option<u64> {
    let limits = system::read_proc(process, "limits");
    limits.split_once("Max file size")?.1.split_whitespace().next()?.parse().ok()
}

impl Mapping {
    fn of_line(line: &str) -> Option<Self> {
        let fields = Vec::from_iter(line.splitn(6, ' '));
        let (start, end) = fields.first()?.split_once('-')?;
        Some(Self {
            addresses: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            is_code: fields.get(1)?.contains('x'),
            is_start_of_file: fields.get(2)?.bytes().all(|digit| digit == b'0'),
            path: fields.get(5).map_or("", |it| it.trim_start()).to_owned(),
        })
    }

    pub fn is_anonymous(&self) -> bool {
        self.path.is_empty()
    }

    /// Whether this is the code of a third party's library. The system's libraries, jemalloc, and
    /// Ruby's own extensions for sockets and waits do not count.
    pub fn is_others_code(&self) -> bool {
        let is_systems = SYSTEM_LIBRARIES
            .iter()
            .chain(&["libjemalloc", "socket.so", "wait.so"])
            .any(|it| self.file_name().starts_with(it));
        self.is_code && !self.is_anonymous() && !is_systems
    }

    fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl Target {
    /// Checks that the process is a Ruby that can be attached to, and finds its addresses.
    pub fn open(process: u32) -> Result<Self, Obstacle> {
        let owner = system::status_field(&system::read_proc(process, "status"), "Tgid")
            .and_then(|it| it.parse().ok());
        if let Some(owner) = owner.filter(|&it| it != process) {
            return Err(Obstacle::Thread(owner));
        }
        let memory = File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        let mappings = mappings(process)?;
        let ruby = find_ruby(process, &mappings)?;
        if file_size_limit(process).is_some_and(|limit| limit < LEAST_FILE_LIMIT_BYTES) {
            return Err(Obstacle::Refused(
                "its `ulimit -f` is too small for the agent's notes; `prlimit --pid` can raise it"
                    .to_owned(),
            ));
        }
        let mut target = Self { process, memory, ruby, signal_return: 0 };
        let version = target.word(target.ruby.api_version)?;
        if [version as u32, (version >> 32) as u32] < OLDEST_RUBY {
            return Err(Obstacle::Unsupported("its Ruby is older than 2.7"));
        }
        target.signal_return = target
            .find_signal_return(&mappings)
            .ok_or(Obstacle::Unsupported("its C library is not one that heapscope knows"))?;
        Ok(target)
    }

    pub fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Finds the instructions that every signal handler returns through. They are in the C library
    /// or the vDSO.
    fn find_signal_return(&self, mappings: &[Mapping]) -> Option<u64> {
        let is_home =
            |it: &&Mapping| SYSTEM_LIBRARIES.iter().any(|home| it.file_name().starts_with(home));
        mappings.iter().filter(|it| it.is_code).filter(is_home).find_map(|mapping| {
            let Range { start, end } = mapping.addresses;
            let mut code = vec![0; usize::try_from(end - start).ok()?];
            self.memory.read_exact_at(&mut code, start).ok()?;
            Some(start + memchr::memmem::find(&code, Native::SIGNAL_RETURN)? as u64)
        })
    }
}

/// Looks for Ruby's symbols in libruby if the process has that, and otherwise in its executable.
fn find_ruby(process: u32, mappings: &[Mapping]) -> Result<Ruby, Obstacle> {
    let program = fs::read_link(format!("/proc/{process}/exe"))?;
    let starts = || mappings.iter().filter(|it| it.is_start_of_file);
    let library = starts().find(|it| it.file_name().starts_with("libruby"));
    let first = library.or_else(|| starts().find(|it| program.as_os_str() == it.path.as_str()));
    let first = first.ok_or(Obstacle::NotRuby)?;
    // After an upgrade, the extensions on disk belong to another Ruby, and the agent needs one of
    // them, objspace.
    let replaced = Obstacle::Unsupported("its Ruby has been replaced on disk since it started");
    let is_replaced = first.path.ends_with(" (deleted)");
    let file = match library {
        Some(_) if is_replaced => return Err(replaced),
        Some(library) => File::open(format!("/proc/{process}/root{}", library.path))?,
        None => File::open(format!("/proc/{process}/exe"))?,
    };
    let ruby =
        Ruby::in_file(&ReadCache::new(file), first.addresses.start).ok_or(Obstacle::NotRuby)?;
    if is_replaced { Err(replaced) } else { Ok(ruby) }
}

impl Ruby {
    /// Reads the addresses from an ELF file whose first page is mapped at `start`. Returns `None`
    /// if the file is not a Ruby for this processor.
    fn in_file(file: &ReadCache<File>, start: u64) -> Option<Self> {
        let elf = ElfFile64::<Endianness, _>::parse(file).ok()?;
        let base = start.checked_sub(elf.segments().next()?.address())?;
        let symbols =
            elf.dynamic_symbol_table().filter(|_| elf.architecture() == Native::ARCHITECTURE)?;
        let address = |name: &str| {
            let found = symbols.symbols().find(|it| !it.is_undefined() && it.name() == Ok(name));
            base.checked_add(found?.address())
        };
        let slot = |names: &[&str]| {
            let is_named = |target: RelocationTarget| {
                matches!(target, RelocationTarget::Symbol(index)
                    if symbols.symbol_by_index(index).and_then(|it| it.name()).is_ok_and(|it| names.contains(&it)))
            };
            base.checked_add(elf.dynamic_relocations()?.find(|it| is_named(it.1.target()))?.0)
        };
        let last = elf.segments().last()?;
        Some(Self {
            image: start..base.checked_add(last.address())?.checked_add(last.size())?,
            register_job: address("rb_postponed_job_register_one")?,
            eval_string: address("rb_eval_string")?,
            program_name: address("rb_argv0")?,
            vm: address("ruby_current_vm_ptr"),
            sigaction_slot: slot(&["sigaction"])?,
            mmap_slot: slot(&["mmap", "mmap64"])?,
            api_version: address("ruby_api_version")?,
        })
    }
}
