//! `flame` on heap dumps.

use crate::support::*;

#[test]
fn folded_stacks_are_gem_file_line_class_and_add_up_to_the_heap() {
    let objects = objects(&shop());
    for (measure, total) in [("bytes", sum(&objects, "memsize")), ("objects", objects.len() as u64)]
    {
        for limit in ["0", "6"] {
            let folded =
                run(&["flame", &shop(), "--format", "folded", "--by", measure, "--limit", limit])
                    .text();
            assert_eq!(
                folded
                    .lines()
                    .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
                    .sum::<u64>(),
                total
            );
        }
    }
    assert_has(
        &run(&["flame", &shop(), "--format", "folded"]).text(),
        "\napp;app/services/pricing.rb;pricing.rb:6;Pricing::Quote ",
    );
}

#[test]
fn the_graph_states_its_unit_meaning_and_total() {
    let scratch = Scratch::new();
    scratch.run(&["flame", &shop(), "-o", "heap.svg"]).text();
    let svg = scratch.read("heap.svg");
    assert_has(&svg, "Width: bytes in the dump");
    assert_has(&svg, &format!("total_samples=\"{}\"", sum(&objects(&shop()), "memsize")));
}

#[test]
fn names_that_mean_something_to_inferno_arrive_intact_and_gems_keep_their_colour() {
    let object = |address: u32, class: u32, file: &str| {
        format!(
            r#"{{"address":"0x{address}", "type":"OBJECT", "class":"0x{class}", "file":"{file}", "line":1, "generation":1, "memsize":40}}"#
        )
    };
    let dump = [
        r#"{"address":"0x10", "type":"CLASS", "name":"generation 42", "memsize":0}"#.to_owned(),
        object(20, 10, "# a;b.rb"),
        object(30, 10, "/gems/rack-3.0.0/lib/rack.rb"),
    ];
    let svg = Scratch::new().pipe(&["flame", "-"], dump.join("\n")).text();
    assert_has(&svg, "<title># a;b.rb (40 bytes, 50.00%)");
    let colours = |title: &str| -> Vec<&str> {
        svg.split(title)
            .skip(1)
            .map(|after| after.split("fill=\"").nth(1).unwrap().split('"').next().unwrap())
            .collect()
    };
    let mut of_gems = [colours("<title>app (")[0], colours("<title>rack-3.0.0 (")[0]];
    let mut of_leaves = colours("<title>generation 42 (40 bytes, 50.00%)");
    of_gems.sort_unstable();
    of_leaves.sort_unstable();
    assert!(of_gems[0] != of_gems[1] && of_leaves == of_gems, "{of_gems:?} {of_leaves:?}");
}
