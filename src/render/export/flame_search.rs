//! Writes the data that `templates/flame_search.js` reads, for both the report and the SVG.

use serde_json::json;

use crate::analysis::profile::search_index::SearchIndex;
use crate::render::escape::printable;

/// JSON that is safe inside a `<script>` of HTML and inside a CDATA section of XML.
pub(in crate::render) fn index_json(index: &SearchIndex) -> String {
    let methods = index.methods.iter().map(|(name, total)| (printable(name), total));
    let nodes = index.nodes.iter().map(|node| (node.parent, node.method, node.weight));
    let document = json!({
        "whole": index.whole,
        "chosenBy": index.chosen_by.as_deref().map(printable),
        "methods": Vec::from_iter(methods),
        "hasAllMethods": index.has_all_methods,
        "nodes": Vec::from_iter(nodes),
    });
    document.to_string().replace('<', "\\u003c").replace('>', "\\u003e")
}
