//! Draws who sends to whom: as rings or trees where they are that, and as a list otherwise.

use std::collections::{BTreeMap, BTreeSet};

use webccl::{Collective, Rank};
use webccl_core::plan::Traffic;

/// Each sender's receivers, in the order in which it first sends to them.
type Sends = BTreeMap<Rank, Vec<Rank>>;

pub fn draw(collective: Collective, Traffic { core, lanes }: &Traffic) -> String {
    let among_core = |pair: &&[Rank; 2]| pair.iter().all(|rank| core.contains(rank));
    let shape = |(root, sends): (Rank, Sends)| ring(&sends, core).or_else(|| tree(&sends, root, core.len()));
    let busy = lanes.iter().map(|lane| (lane.root, gather(lane.sends.iter().filter(among_core))));
    let shapes: Option<Vec<_>> = busy.filter(|(_, sends)| !sends.is_empty()).map(shape).collect();
    let all = lanes.iter().flat_map(|lane| &lane.sends);
    let mut parts = shapes
        .filter(|shapes| shapes.len() <= 16 && collective != Collective::AllToAll)
        .unwrap_or_else(|| vec![list("Each rank sends to:", "→", &gather(all.clone().filter(among_core)))]);
    parts.dedup();

    let from_host = |&[from, to]: &[Rank; 2]| if core.contains(&from) { [from, to] } else { [to, from] };
    let to_leaves: BTreeSet<_> = all.filter(|pair| !among_core(pair)).map(from_host).collect();
    parts.extend((!to_leaves.is_empty()).then(|| {
        list("Slow ranks, on the right, are leaves that deal with one rank only:", "⇄", &gather(&to_leaves))
    }));
    parts.iter().map(|part| format!("\n{part}")).collect()
}

fn gather<'a>(pairs: impl IntoIterator<Item = &'a [Rank; 2]>) -> Sends {
    let mut sends = Sends::new();
    for &[from, to] in pairs {
        let receivers = sends.entry(from).or_default();
        receivers.extend((!receivers.contains(&to)).then_some(to));
    }
    sends
}

fn joined(ranks: &[Rank], between: &str) -> String {
    ranks.iter().map(Rank::to_string).collect::<Vec<_>>().join(between)
}

/// A ring or a chain through all ranks.
fn ring(sends: &Sends, core: &[Rank]) -> Option<String> {
    let is_first = |rank: &&Rank| sends.values().all(|receivers| !receivers.contains(rank));
    let first = *core.iter().find(is_first).unwrap_or(&core[0]);
    let next =
        |rank: &Rank| sends.get(rank).filter(|receivers| receivers.len() == 1).map(|receivers| receivers[0]);
    let path: Vec<_> = std::iter::successors(Some(first), next).take(sends.len() + 1).collect();
    let is_simple = path.len() == core.len() || path.last() == Some(&first);
    let is_whole = is_simple && path.len() > sends.len() && core.iter().all(|rank| path.contains(rank));
    let kind = if path.last() == Some(&first) { "Ring" } else { "Chain" };
    is_whole.then(|| format!("{kind}: {}\n", joined(&path, " → ")))
}

fn tree(sends: &Sends, root: Rank, size: usize) -> Option<String> {
    let pairs = sends.iter().flat_map(|(&from, receivers)| receivers.iter().map(move |&to| [from, to]));
    let mut edges: BTreeSet<_> = pairs.flat_map(|[from, to]| [[from, to], [to, from]]).collect();
    let mut text = format!("Tree:\n{root}\n");
    if edges.len() == 2 * (size - 1) {
        branch(root, "", &mut edges, &mut text);
    }
    (edges.is_empty() && text.lines().count() == size + 1).then_some(text)
}

/// Draws the subtree of a rank, and uses up its edges.
fn branch(rank: Rank, indent: &str, edges: &mut BTreeSet<[Rank; 2]>, text: &mut String) {
    let children: Vec<_> = edges.range([rank, 0]..[rank + 1, 0]).map(|&[_, child]| child).collect();
    edges.retain(|edge| !edge.contains(&rank));
    for &child in &children {
        let (twig, below) =
            if Some(&child) == children.last() { ("└─", "   ") } else { ("├─", "│  ") };
        *text += &format!("{indent}{twig} {child}\n");
        branch(child, &format!("{indent}{below}"), edges, text);
    }
}

fn list(title: &str, sign: &str, sends: &Sends) -> String {
    let line =
        |(from, receivers): (&Rank, &Vec<Rank>)| format!("{from:4} {sign} {}\n", joined(receivers, ", "));
    format!("{title}\n{}", sends.iter().map(line).collect::<String>())
}
