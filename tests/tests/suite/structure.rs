//! The files of `core/src`, and its top-level modules, depend on each other in no circle.
//!
//! A file depends on the file that defines a name which it uses, whichever re-exports lie between them. It
//! also depends on a file that adds a method to one of its types, if it calls a method of that name.
//! Re-exporting a name is not using it. `WEBCCL_STRUCTURE=node,executor` checks only those modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{ImplItem, Item, Type, UseTree, Visibility};

/// A path without its `crate::`. A file goes by its module's.
type Names = Vec<String>;

/// For each file or module, those that it depends on, each with one reason.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
struct File {
    /// The path that each imported or re-exported name stands for.
    imports: BTreeMap<String, Names>,
    /// The paths in its code, and those that it imports for itself.
    uses: BTreeSet<Names>,
    calls: BTreeSet<String>,
    /// The inherent methods that it defines, each with the path of its type.
    methods: Vec<(Names, String)>,
    /// How many modules deep within the file the visitor is.
    depth: usize,
}

fn names(path: &syn::Path) -> Names {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

impl File {
    /// The path as it would be written outside the file's inline modules.
    fn at_top(&self, path: Names) -> Names {
        let inline = path.iter().take(self.depth).take_while(|name| *name == "super").count();
        path[inline..].to_vec()
    }

    fn import(&mut self, mut path: Names, tree: &UseTree, is_private: bool) {
        let alias = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.import(path, &next.tree, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree, is_private));
            }
            UseTree::Name(name) => {
                path.extend((name.ident != "self").then(|| name.ident.to_string()));
                path.last().cloned()
            }
            UseTree::Rename(rename) => {
                path.push(rename.ident.to_string());
                Some(rename.rename.to_string())
            }
            UseTree::Glob(_) => None,
        };
        let path = self.at_top(path);
        if is_private {
            self.uses.insert(path.clone());
        }
        self.imports.extend(alias.filter(|_| path.len() > 1).map(|alias| (alias, path)));
    }

    /// A macro's arguments are only tokens, in which `a::b` is taken for a path and `.b` for a call.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut punctuation) = (Names::new(), String::new());
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.calls.extend((punctuation == ".").then(|| name.to_string()));
                    self.uses.insert(self.at_top(std::mem::replace(&mut path, vec![name.to_string()])));
                }
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.uses.insert(self.at_top(path));
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Names::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.depth += 1;
        visit::visit_item_mod(self, item);
        self.depth -= 1;
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if let (None, Type::Path(owner)) = (&item.trait_, &*item.self_ty) {
            for member in &item.items {
                if let ImplItem::Fn(method) = member {
                    self.methods.push((self.at_top(names(&owner.path)), method.sig.ident.to_string()));
                }
            }
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.calls.insert(call.method.to_string());
        visit::visit_expr_method_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let written = names(path);
        if let [owner, method] = &written[..]
            && owner == "Self"
        {
            self.calls.insert(method.clone());
        }
        self.uses.insert(self.at_top(written));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.scan(call.tokens.clone());
    }

    /// `pub(super)` and `pub(crate)` hold paths, but use nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

#[derive(Default)]
struct Crate(BTreeMap<Names, File>);

impl Crate {
    fn load(&mut self, module: Names, read: &impl Fn(&[String]) -> String) {
        let syntax = syn::parse_file(&read(&module)).unwrap();
        let mut file = File::default();
        file.visit_file(&syntax);
        for item in &syntax.items {
            if let Item::Mod(child @ syn::ItemMod { content: None, .. }) = item {
                self.load([&module[..], &[child.ident.to_string()]].concat(), read);
            }
        }
        self.0.insert(module, file);
    }

    /// The file that defines what `path` means in `module`. For a name of another crate, it is the last
    /// file on the way.
    fn resolve(&self, module: &[String], path: &[String]) -> Names {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, &path[..1]].concat();
        match (first.as_str(), self.0[module].imports.get(first)) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(module, rest),
            ("super", _) => self.resolve(&module[..module.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(target)) if target[0] != *first => self.resolve(module, &[target, rest].concat()),
            _ => module.to_vec(),
        }
    }

    /// The dependencies among modules, where those more than `depth` deep count as their ancestor.
    fn graph(&self, depth: usize) -> Graph {
        let mut graph = Graph::new();
        let mut add = |from: &[String], to: &[String], reason: String| {
            let [from, to] = [from, to].map(|module| module[..depth.min(module.len())].join("::"));
            if from != to {
                graph.entry(from).or_default().entry(to).or_insert(reason);
            }
        };
        for (module, file) in &self.0 {
            // A lone name is local, or its import is counted.
            for path in
                file.uses.iter().filter(|path| path.len() > 1 || file.imports.contains_key(&path.concat()))
            {
                add(
                    module,
                    &self.resolve(module, path),
                    format!("{} uses {}", module.join("::"), path.join("::")),
                );
            }
            for (owner, method) in &file.methods {
                let home = self.resolve(module, owner);
                if self.0[&home].calls.contains(method) {
                    add(&home, module, format!("{} calls {method}", home.join("::")));
                }
            }
        }
        graph
    }
}

/// The reasons along a circle that starts at the end of `trail`, or further on.
fn circle<'a>(
    graph: &'a Graph,
    trail: &mut Vec<&'a String>,
    searched: &mut BTreeSet<&'a String>,
) -> Option<String> {
    let here = *trail.last()?;
    for next in graph.get(here).into_iter().flat_map(BTreeMap::keys) {
        let earlier = trail.iter().position(|&visited| visited == next);
        trail.push(next);
        if let Some(start) = earlier {
            let line =
                |pair: &[&String]| format!("{} -> {}: {}\n", pair[0], pair[1], graph[pair[0]][pair[1]]);
            return Some(trail[start..].windows(2).map(line).collect());
        }
        if searched.insert(next)
            && let Some(found) = circle(graph, trail, searched)
        {
            return Some(found);
        }
        trail.pop();
    }
    None
}

/// Circles among the files, and then among the top-level modules.
fn circles(read: impl Fn(&[String]) -> String, is_checked: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let mut source = Crate::default();
    source.load(Names::new(), &read);
    let mut found = BTreeSet::new();
    for mut graph in [source.graph(usize::MAX), source.graph(1)] {
        graph.retain(|module, _| is_checked(module.split("::").next().unwrap()));
        let mut searched = BTreeSet::new();
        for start in graph.keys() {
            if searched.insert(start) {
                found.extend(circle(&graph, &mut vec![start], &mut searched));
            }
        }
    }
    found
}

#[test]
fn core_has_no_circular_dependencies() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src");
    let read = |module: &[String]| {
        let path = root.join(module.join("/"));
        let files = [path.join("lib.rs"), path.join("mod.rs"), path.with_extension("rs")];
        files.iter().find_map(|file| std::fs::read_to_string(file).ok()).unwrap()
    };
    let only = std::env::var("WEBCCL_STRUCTURE").ok();
    let found =
        circles(read, |module| only.as_ref().is_none_or(|only| only.split(',').any(|it| it == module)));
    assert!(found.is_empty(), "\n{}", Vec::from_iter(found).join("\n"));
}

#[test]
fn circles_are_found_through_re_exports_macros_and_methods() {
    let count = |one: &str, two: &str, other: &str| {
        let read = |module: &[String]| match module.join("/").as_str() {
            "" => "mod folder; mod other; pub use folder::One;".into(),
            "folder" => "mod one; mod two; pub use one::One; pub use two::Two;".into(),
            "folder/one" => format!("pub struct One; {one}"),
            "folder/two" => format!("pub struct Two; {two}"),
            _ => format!("pub struct Other; {other}"),
        };
        circles(read, |_| true).len()
    };
    assert_eq!(count("use super::Two;", "", "use crate::One;"), 0);
    assert_eq!(count("use super::Two;", "fn f(_: crate::One) {}", ""), 1);
    assert_eq!(count("use super::Two;", "fn f() { dbg!(crate::One); }", ""), 1);
    assert_eq!(count("fn f() { One.g() }", "impl super::One { fn g(self) {} }", ""), 1);
    assert_eq!(count("", "impl super::One { fn g(self) {} }", ""), 0);
    // No file is in a circle, but the folder is.
    assert_eq!(count("", "use crate::other::Other;", "use crate::One;"), 1);
}
