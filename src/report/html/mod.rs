//! The report as one web page that needs no other file. Its scripts draw the data that is embedded in it as JSON.

mod data;
mod findings;

use std::path::PathBuf;

use self::data::PageData;
pub(crate) use self::findings::Findings;
pub(super) use self::findings::{Column, Row, Unit};
use super::analysis::Analysis;
use super::profiled_binary::ProfiledBinary;
use super::source::excerpts;
use crate::base::{Diagnostics, Result};

const HEAD: &str = include_str!("head.html");
const STYLE: &str = include_str!("style.css");
const BODY: &str = include_str!("body.html");
const SCRIPTS: [&str; 8] = [
    include_str!("common.js"),
    include_str!("frames.js"),
    include_str!("flame.js"),
    include_str!("tables.js"),
    include_str!("source.js"),
    include_str!("overview.js"),
    include_str!("address.js"),
    include_str!("main.js"),
];

pub(crate) struct Page {
    pub text: String,
    /// The files whose lines it shows.
    pub source_files: Vec<PathBuf>,
}

impl Analysis<'_> {
    /// With `binary`, the page shows source lines too.
    pub fn html(
        &self,
        findings: Findings,
        binary: Option<&ProfiledBinary>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Page> {
        let sources = match binary {
            Some(binary) => excerpts(&self.contexts, self.traits, binary, diagnostics)?,
            None => Vec::new(),
        };
        let json =
            serde_json::to_string(&PageData::new(self, findings, &sources)).expect("the page's data has no maps");
        // Without a `<`, nothing in the data can end its element or start a comment.
        let data = json.replace('<', "\\u003c");
        let text = format!(
            "{HEAD}<style>\n{STYLE}</style>\n{BODY}<script id=\"data\" type=\"application/json\">{data}</script>\n\
             <script>\n\"use strict\";\n{}</script>\n",
            SCRIPTS.join("\n")
        );
        Ok(Page { text, source_files: sources.into_iter().filter_map(|excerpt| excerpt.read_from).collect() })
    }
}
