//! Decides the *owner* of each object: a gem, the application, or Ruby itself. `top --by owner` and
//! `diff::holdings` use this.
//!
//! Some objects are *claimed* first, by what they are:
//!
//! - Compiled code belongs to the gem of its source file.
//! - A class belongs to the gem that defined it, or else to the one that wrote most of its methods.
//! - The application's blocks and single instances belong to it, even if a gem holds them. A server
//!   holds every middleware, but does not own it.
//!
//! All other objects then inherit an owner on the way down from the roots. A constant's value
//! belongs to the gem that set it, and other data to the owner of whatever holds it.

use rustc_hash::FxHashMap;

use crate::dump::RecordType;
use crate::graph::{Graph, Levels, Role};
use crate::heap::{Heap, Interner, ObjectId, OriginId, PerId, TRACER_LABEL};
use crate::ruby::{Package, SourceFile};
use crate::select::grouping::{Group, ranked};

pub const SHARED_LABEL: &str = "(shared)";
/// Marks an object whose owner has not been decided yet.
const NOBODY: u32 = u32::MAX;
/// Methods that load code. What they allocate is for the file that they load, so their own file
/// does not count as its site.
const LOADING_METHODS: [&str; 6] =
    ["require", "require_relative", "load", "load_from_binary", "compile_file", "fetch"];

/// Ruby's core classes, which always belong to Ruby. Their own methods are in C and have no file,
/// so they would otherwise go to a gem that adds a few.
const CORE_CLASSES: &str = "Object Kernel BasicObject Module Class String Symbol Array Hash Integer Float Numeric Range Time \
    Thread Proc IO File Dir Regexp Exception Enumerable Comparable Struct Process NilClass TrueClass FalseClass";

/// The owner of every object in one heap.
pub struct Owners {
    /// The name of each owner.
    pub groups: Vec<Group>,
    /// For each object, its owner's index in `groups`.
    pub of: PerId<ObjectId, u32>,
    /// The package behind each index. Garbage, the allocation tracer and what is shared have none.
    pub packages: FxHashMap<u32, Package>,
}

/// Gives each owner its index.
#[derive(Default)]
struct Register {
    groups: Interner<Group>,
    packages: FxHashMap<u32, Package>,
}

impl Register {
    fn index_of(&mut self, package: &Package) -> u32 {
        let index = self.groups.intern(&Group::named(package.label()));
        self.packages.entry(index).or_insert_with(|| package.clone());
        index
    }
}

/// The state while owners are being decided. An owner is given by its index in `register`.
struct Finder<'a> {
    graph: &'a Graph,
    register: Register,
    /// Each object's owner so far, or [`NOBODY`].
    of: PerId<ObjectId, u32>,
    /// The index of Ruby itself.
    ruby: u32,
    /// For the value of each top-level constant, the application or gem that set it.
    definers: FxHashMap<ObjectId, u32>,
    /// The same for every constant, by its module and its value.
    setters: FxHashMap<(ObjectId, ObjectId), u32>,
    /// For each allocation site, the owner of its file.
    by_origin: PerId<OriginId, Option<u32>>,
}

impl Owners {
    /// Finds the owners. The heap must have been loaded with its strings, since compiled code keeps
    /// the path of its file in one.
    pub fn find(graph: &Graph) -> Self {
        let mut finder = Finder::new(graph);
        graph.parents_first(|object, parent| {
            finder.settle(object, parent.map(|it| finder.owner_through(it, object)));
        });
        finder.finish()
    }

    /// Like [`Self::find`], but an object that several owners hold at the same distance goes to
    /// [`SHARED_LABEL`]. `find` gives it to any one of them, which will not do for comparing
    /// processes: `Rails.application` would be actionpack's in one run and railties' in the next.
    pub fn find_with_shared(graph: &Graph, levels: &Levels<'_>) -> Self {
        let mut finder = Finder::new(graph);
        let shared = finder.register.groups.intern(&Group::named(SHARED_LABEL));
        let mut holders: PerId<ObjectId, u32> = vec![finder.ruby; graph.heap.len()].into();
        for &object in &levels.nearest_first {
            let is_defined = holders[object] == shared && finder.definers.contains_key(&object);
            finder.settle(object, Some(holders[object]).filter(|_| !is_defined));
            for held in levels.held_by(object) {
                let owner = finder.owner_through(object, held);
                if owner != finder.ruby {
                    let is_alone = [finder.ruby, owner].contains(&holders[held]);
                    holders[held] = if is_alone { owner } else { shared };
                }
            }
        }
        finder.finish()
    }
}

fn is_compiled(heap: &Heap, object: ObjectId) -> bool {
    &*heap.kind(object).subtype == "iseq"
}

/// The path of a source file, if `object` is a String that looks like one. Ruby can also keep a
/// path as a pair of Strings, of which the second is the real path.
fn path_in(heap: &Heap, object: ObjectId) -> Option<String> {
    let is_pair = heap.record_type(object) == RecordType::Array && heap.length(object) == Some(2);
    let string = if is_pair { heap.references(object).last()? } else { object };
    if let Some(path) = heap.variables.sources.get(&string) {
        return Some(path.clone());
    }
    let text = heap.string(string)?.text();
    let is_source = [".rb", ".ru", ".rake", ".erb", ".haml", ".slim", ".jbuilder"]
        .iter()
        .any(|it| text.ends_with(it));
    (is_source || text.starts_with("<internal:")).then_some(text)
}

impl<'a> Finder<'a> {
    /// Claims code, classes and the application's state. All other objects still have no owner.
    fn new(graph: &'a Graph) -> Self {
        let (heap, mut register) = (&graph.heap, Register::default());
        let (ruby, of) = (register.index_of(&Package::Ruby), vec![NOBODY; heap.len()].into());
        let (definers, setters, by_origin) = Default::default();
        let mut finder = Self { graph, register, of, ruby, definers, setters, by_origin };
        finder.setters = finder.setters();
        finder.claim_code();
        finder.claim_modules();
        finder.claim_state_of_app();
        finder.definers = finder.top_level_setters();
        finder.by_origin = heap.catalog.origins.map(|origin| {
            let is_loading =
                origin.method.as_deref().is_some_and(|it| LOADING_METHODS.contains(&it));
            let site = heap.catalog.site(origin).filter(|_| !is_loading);
            site.map(|site| finder.register.index_of(&site.file.package))
        });
        finder
    }

    /// The owner that `held` inherits from `holder`. For a constant that is whoever set it, and
    /// otherwise it is the holder's own owner.
    #[inline]
    fn owner_through(&self, holder: ObjectId, held: ObjectId) -> u32 {
        let is_module = self.graph.role(holder) == Role::Module;
        let setter = is_module.then(|| self.setters.get(&(holder, held))).flatten();
        setter.copied().unwrap_or(self.of[holder])
    }

    /// Decides the owner of an unclaimed object. `holder` is the owner that it would inherit.
    /// Without one, it goes to whoever set it as a top-level constant, then to whoever allocated
    /// it, then to Ruby.
    #[inline]
    fn settle(&mut self, object: ObjectId, holder: Option<u32>) {
        if self.of[object] == NOBODY {
            // Being held by Ruby says little, since `Object` holds everyone's top-level constants.
            let holder = holder.filter(|&it| it != self.ruby);
            let known = holder.or_else(|| self.definers.get(&object).copied());
            let allocator = self.by_origin[self.graph.heap.origin_id(object)];
            self.of[object] = known.or(allocator).unwrap_or(self.ruby);
        }
    }

    /// Moves garbage and the allocation tracer to owners of their own, and returns the result.
    fn finish(self) -> Owners {
        let Self { graph, register: Register { mut groups, packages }, mut of, .. } = self;
        let [garbage, tracer] =
            ["(garbage)", TRACER_LABEL].map(|it| groups.intern(&Group::named(it)));
        for object in graph.heap.objects() {
            if graph.heap.kind(object).is_allocation_tracer() {
                of[object] = tracer;
            } else if !graph.is_live(object) {
                of[object] = garbage;
            }
        }
        Owners { groups: groups.into_values(), of, packages }
    }

    /// Gives compiled code, and its String literals, to the owner of its source file.
    ///
    /// The dump does not say which String is the path, and a literal can look like one. But all the
    /// code of a file shares its path, so the candidate that most code refers to is taken.
    fn claim_code(&mut self) {
        let heap = &self.graph.heap;
        let compiled = Vec::from_iter(heap.objects().filter(|&it| is_compiled(heap, it)));
        let uses = ranked(compiled.iter().flat_map(|&it| heap.references(it)).map(|it| (it, 1)));
        let (holders, paths): (Vec<_>, Vec<_>) = uses
            .into_iter()
            .filter_map(|(it, uses)| Some(((it, uses), path_in(heap, it)?)))
            .unzip();
        let mut files = FxHashMap::default();
        for ((holder, uses), file) in
            holders.into_iter().zip(SourceFile::describe_all(paths, false))
        {
            let rank = (uses, file.path.starts_with('/'));
            files.insert(holder, (rank, self.register.index_of(&file.package)));
        }
        for code in compiled {
            let Some(&(_, owner)) = heap.references(code).filter_map(|it| files.get(&it)).max()
            else {
                continue;
            };
            self.of[code] = owner;
            for literal in
                heap.references(code).filter(|&it| heap.record_type(it) == RecordType::String)
            {
                self.of[literal] = owner;
            }
        }
    }

    /// Who set each constant, by its module and its value. Only a recording's dumps say that.
    fn setters(&mut self) -> FxHashMap<(ObjectId, ObjectId), u32> {
        let (keys, paths): (Vec<_>, Vec<_>) =
            self.graph.heap.variables.assignments.iter().cloned().unzip();
        let files = keys.into_iter().zip(SourceFile::describe_all(paths, false));
        let outside_ruby = files.filter(|(_, file)| file.package != Package::Ruby);
        outside_ruby.map(|(key, file)| (key, self.register.index_of(&file.package))).collect()
    }

    fn top_level_setters(&self) -> FxHashMap<ObjectId, u32> {
        let is_top_level = |module: ObjectId| self.graph.constant_name(module) == Some("Object");
        let top_level = self.setters.iter().filter(|((module, _), _)| is_top_level(*module));
        top_level.map(|(&(_, value), &owner)| (value, owner)).collect()
    }

    /// Gives the application its blocks, and with them the variables that they have captured. It
    /// also gets the instance of each of its classes that has only one. Where there are more, as of
    /// a model, they are the data of whatever holds them.
    fn claim_state_of_app(&mut self) {
        let (graph, heap) = (self.graph, &self.graph.heap);
        let mut packages = self.register.packages.iter();
        let Some((&app, _)) = packages.find(|it| *it.1 == Package::App) else { return };
        let mut only_instances = FxHashMap::<ObjectId, Option<ObjectId>>::default();
        for object in graph.live_objects() {
            let role = graph.role(object);
            if role == Role::Closure && self.runs_code_of(object, app) {
                self.of[object] = app;
            } else if role == Role::Instance
                && let Some(class) = heap.class_of(object).filter(|&it| self.of[it] == app)
            {
                only_instances.entry(class).and_modify(|it| *it = None).or_insert(Some(object));
            }
        }
        for instance in only_instances.into_values().flatten() {
            self.of[instance] = app;
        }
    }

    fn runs_code_of(&self, block: ObjectId, owner: u32) -> bool {
        let heap = &self.graph.heap;
        heap.references(block).any(|it| is_compiled(heap, it) && self.of[it] == owner)
    }

    /// Gives each method to the owner of its code, and each class or module to an owner.
    ///
    /// That is whoever defined it, even if other gems have added more methods. But an autoloader
    /// defines modules for others, so a gem counts as the definer only if it also wrote one of the
    /// methods. Otherwise the owner of most methods gets it. If there are no methods either, it
    /// stays unclaimed.
    fn claim_modules(&mut self) {
        let (graph, heap) = (self.graph, &self.graph.heap);
        let is_method = |object: &ObjectId| &*heap.kind(*object).subtype == "ment";
        for method in heap.objects().filter(is_method) {
            if let Some(code) = heap.references(method).find(|&it| is_compiled(heap, it)) {
                self.of[method] = self.of[code];
            }
        }
        let definers =
            FxHashMap::from_iter(self.setters.iter().map(|(&(_, value), &it)| (value, it)));
        for module in heap.objects().filter(|&it| graph.role(it) == Role::Module) {
            let singleton = heap.class_of(module).filter(|&it| graph.singleton_of(it).is_some());
            let methods = [module]
                .into_iter()
                .chain(singleton)
                .flat_map(|it| heap.references(it).filter(is_method));
            let owners = ranked(methods.map(|it| (self.of[it], 1)).filter(|it| it.0 != NOBODY));
            let definer = definers.get(&module).copied().filter(|definer| {
                self.register.packages[definer] == Package::App
                    || owners.iter().any(|it| it.0 == *definer)
            });
            let is_core = graph
                .constant_name(module)
                .is_some_and(|it| CORE_CLASSES.split(' ').any(|name| name == it));
            self.of[module] = if is_core {
                self.ruby
            } else {
                definer.or(owners.first().map(|it| it.0)).unwrap_or(NOBODY)
            };
        }
    }
}
