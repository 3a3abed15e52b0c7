//! The dominator tree of a graph by Semi-NCA (Georgiadis, 2005), over flat arrays and without
//! recursion. It works on *numbers*, which nodes get depth-first.

/// The root, as a node and as a number. It is also the number of a node that was not reached.
pub const ROOT: u32 = 0;

pub struct Tree {
    /// By node.
    numbers: Vec<u32>,
    /// By number. A dominator's number is below those of all that it dominates.
    immediate: Vec<u32>,
    /// Skew-binary jump pointers: stepping up one by one is quadratic on a long chain.
    jumps: Vec<u32>,
}

impl Tree {
    pub fn of(edges: Vec<Vec<(u32, u32)>>, nodes: usize) -> Self {
        let DepthFirst { numbers, parents, mut semi, backward } =
            DepthFirst::search(&Lists::new(edges, nodes));
        let (mut ancestors, mut least) = (parents.clone(), vec![ROOT; parents.len()]);
        semidominators(
            &mut semi,
            &Lists::new(vec![backward], parents.len()),
            &mut ancestors,
            &mut least,
        );

        // The dominator is the parent's nearest dominator at or below the semidominator.
        let (mut tree, mut depths) =
            (Self { numbers, immediate: parents, jumps: ancestors }, least);
        for node in 1..tree.len() {
            let above = tree.climb(tree.immediate[node], semi[node]) as usize;
            let (jump, jumps) = (tree.jumps[above] as usize, &mut tree.jumps);
            let is_even =
                depths[above] - depths[jump] == depths[jump] - depths[jumps[jump] as usize];
            jumps[node] = if is_even { jumps[jump] } else { above as u32 };
            (tree.immediate[node], depths[node]) = (above as u32, depths[above] + 1);
        }
        tree
    }

    /// How many numbers there are.
    pub fn len(&self) -> usize {
        self.immediate.len()
    }

    #[inline]
    pub fn number(&self, node: u32) -> u32 {
        self.numbers[node as usize]
    }

    #[inline]
    pub fn dominator(&self, number: u32) -> u32 {
        self.immediate[number as usize]
    }

    /// The nearest that dominates both, which may be one of them.
    #[inline]
    pub fn common_dominator(&self, mut one: u32, mut other: u32) -> u32 {
        while one != other && other != ROOT {
            (one, other) = (other, self.climb(one, other));
        }
        other
    }

    /// The first of `from` and its dominators whose number is at most `limit`.
    #[inline(always)]
    fn climb(&self, mut from: u32, limit: u32) -> u32 {
        while from > limit {
            let jump = self.jumps[from as usize];
            from = if jump > limit { jump } else { self.dominator(from) };
        }
        from
    }
}

/// The second halves of pairs, listed by their first.
struct Lists {
    starts: Vec<u32>,
    values: Vec<u32>,
}

impl Lists {
    fn new(parts: Vec<Vec<(u32, u32)>>, keys: usize) -> Self {
        let mut starts = vec![0; keys + 1];
        let mut values = vec![0; parts.iter().map(Vec::len).sum()];
        parts.iter().flatten().for_each(|&(key, _)| starts[key as usize] += 1);
        (1..=keys).for_each(|key| starts[key] += starts[key - 1]);
        for &(key, value) in parts.iter().flatten().rev() {
            starts[key as usize] -= 1;
            values[starts[key as usize] as usize] = value;
        }
        Self { starts, values }
    }

    #[inline(always)]
    fn of(&self, key: u32) -> &[u32] {
        &self.values[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

struct DepthFirst {
    numbers: Vec<u32>,
    parents: Vec<u32>,
    /// The semidominator, as far as edges from lower numbers tell.
    semi: Vec<u32>,
    /// Target and source of the edges from a higher number to a lower one.
    backward: Vec<(u32, u32)>,
}

impl DepthFirst {
    fn search(edges: &Lists) -> Self {
        let mut numbers = vec![ROOT; edges.starts.len() - 1];
        let (mut parents, mut semi, mut backward) = (vec![ROOT], vec![ROOT], Vec::new());
        let mut path = vec![(ROOT, edges.of(ROOT))];
        while let Some((mut source, mut targets)) = path.pop() {
            while let Some(&node) = targets.split_off_first() {
                match numbers[node as usize] {
                    ROOT => {
                        path.extend((!targets.is_empty()).then_some((source, targets)));
                        parents.push(source);
                        semi.push(source);
                        (source, targets) = (parents.len() as u32 - 1, edges.of(node));
                        numbers[node as usize] = source;
                    }
                    target if target > source => {
                        semi[target as usize] = source.min(semi[target as usize]);
                    }
                    target => backward.push((target, source)),
                }
            }
        }
        Self { numbers, parents, semi, backward }
    }
}

/// `ancestors` is the depth-first tree, whose paths this compresses. `least` gets the lowest
/// semidominator on each compressed stretch.
fn semidominators(semi: &mut [u32], backward: &Lists, ancestors: &mut [u32], least: &mut [u32]) {
    let mut stretch: Vec<usize> = Vec::new();
    for node in (1..semi.len()).rev() {
        for &source in backward.of(node as u32) {
            if semi[node] == ROOT {
                break;
            }
            let mut top = source as usize;
            while ancestors[top] as usize > node {
                stretch.push(top);
                top = ancestors[top] as usize;
            }
            while let Some(lower) = stretch.pop() {
                (least[lower], ancestors[lower]) = (least[lower].min(least[top]), ancestors[top]);
                top = lower;
            }
            semi[node] = semi[node].min(least[source as usize]);
        }
        least[node] = semi[node];
    }
}
